// Nsight Compute's report: "NVR\0", a header, then blocks. A block is a header followed by its entries, and
// each of those is a protobuf message behind a 32-bit length. Fields are read by number.
#include <protozero/pbf_reader.hpp>

#include <cstring>

#include "base/error.h"
#include "profile/ncu_metrics.h"
#include "profile/read/readers.h"

namespace fusewright {
namespace {

using protozero::pbf_reader;
using protozero::tag_and_type;
constexpr auto kVarint = protozero::pbf_wire_type::varint;
constexpr auto kBytes = protozero::pbf_wire_type::length_delimited;

constexpr uint32_t kNewestKnownVersion = 7;

// What a block's entries may be, in the order that they are stored.
struct EntryKind {
  uint32_t count_field;    // In the block's header.
  uint32_t metrics_field;  // In the entry; 0 if it has none.
  std::string_view name;   // Empty if the entry names itself.
};
constexpr EntryKind kEntryKinds[] = {
    {1, 0, "source"}, {2, 13, ""}, {7, 4, "range"}, {8, 4, "command list"}, {9, 4, "graph"}};

struct Entry {
  const EntryKind* kind;
  std::string_view message;
};

struct Contents {
  std::vector<std::string_view> strings;  // Each block adds to them.
  std::vector<Entry> entries;
  std::optional<std::string> damage;
};

std::string_view next_text(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

std::optional<std::string_view> take_sized(std::string_view& bytes) {
  uint32_t size = 0;
  if (bytes.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, bytes.data(), sizeof size);
  if (bytes.size() - sizeof size < size) return std::nullopt;
  const std::string_view taken = bytes.substr(sizeof size, size);
  bytes.remove_prefix(sizeof size + size);
  return taken;
}

// False if the file ends inside the block.
bool take_block(std::string_view& bytes, Contents& contents) {
  const std::optional<std::string_view> header_bytes = take_sized(bytes);
  if (!header_bytes) return false;
  std::map<uint32_t, uint32_t> numbers;
  for (pbf_reader header(header_bytes->data(), header_bytes->size()); header.next();) {
    if (header.tag_and_type() == tag_and_type(4U, kBytes)) {
      for (pbf_reader table = header.get_message(); table.next(1, kBytes);)
        contents.strings.push_back(next_text(table));
    } else if (header.has_wire_type(kVarint)) {
      const uint32_t field = header.tag();
      numbers[field] = header.get_uint32();
    } else {
      header.skip();
    }
  }
  const uint32_t payload_size = numbers[5];
  std::string_view payload = bytes.substr(0, payload_size);
  for (const EntryKind& kind : kEntryKinds) {
    for (uint32_t i = 0; i < numbers[kind.count_field]; ++i) {
      const std::optional<std::string_view> message = take_sized(payload);
      if (!message) return false;
      if (kind.metrics_field != 0) contents.entries.push_back({&kind, *message});
    }
  }
  if (payload_size > bytes.size()) return false;
  bytes.remove_prefix(payload_size);
  return true;
}

Contents split_into_entries(std::string_view bytes, std::vector<std::string>& notes) {
  Contents contents;
  std::string_view rest = bytes.substr(std::min<size_t>(4, bytes.size()));
  size_t offset = 0;
  try {
    const std::optional<std::string_view> header_bytes = take_sized(rest);
    if (header_bytes) {
      pbf_reader header(header_bytes->data(), header_bytes->size());
      if (const uint32_t version = header.next(1, kVarint) ? header.get_uint32() : 0;
          version > kNewestKnownVersion) {
        notes.push_back(
            fmt::format("The report's format is version {}, and was read as version {}. If figures look "
                        "wrong, convert it: ncu --import FILE --csv --page raw",
                        version, kNewestKnownVersion));
      }
    }
    bool whole = header_bytes.has_value();
    while (whole && !rest.empty()) {
      offset = bytes.size() - rest.size();
      whole = take_block(rest, contents);
    }
    if (!whole)
      contents.damage = fmt::format("it is truncated: the block at byte {} runs past the end", offset);
  } catch (const protozero::exception&) {
    contents.damage = fmt::format("the block at byte {} is damaged", offset);
  }
  return contents;
}

std::optional<double> metric_number(pbf_reader value, std::string_view& text) {
  while (value.next()) {
    switch (value.tag_and_type()) {
      case tag_and_type(1U, kBytes):
        text = next_text(value);
        break;
      case tag_and_type(2U, protozero::pbf_wire_type::fixed32):
        return value.get_float();
      case tag_and_type(3U, protozero::pbf_wire_type::fixed64):
        return value.get_double();
      case tag_and_type(4U, kVarint):
      case tag_and_type(5U, kVarint):
        return static_cast<double>(value.get_uint64());
      default:
        value.skip();
    }
  }
  return std::nullopt;
}

std::array<int64_t, 3> read_shape(pbf_reader message) {
  std::array<double, 3> shape{1, 1, 1};
  while (message.next()) {
    const uint32_t axis = message.tag() - 1;
    if (axis < 3 && message.has_wire_type(kVarint)) {
      shape[axis] = static_cast<double>(message.get_uint64());
    } else {
      message.skip();
    }
  }
  return checked_shape(shape[0], shape[1], shape[2]);
}

class EntryReader {
 public:
  EntryReader(const std::vector<std::string_view>& strings, const MetricFilter& wanted) : strings_(strings) {
    for (const std::string_view name : strings) wanted_.push_back(wanted(name));
  }

  ProfiledKernel read(const Entry& entry) const {
    ProfiledKernel kernel{.launch = {.name = std::string(entry.kind->name)}};
    const bool is_launch = entry.kind->name.empty();
    for (pbf_reader message(entry.message.data(), entry.message.size()); message.next();) {
      const uint32_t field = message.has_wire_type(kBytes) ? message.tag() : 0;
      if (field == entry.kind->metrics_field) {
        read_metric(message.get_message(), kernel);
      } else if (is_launch && field == 7) {
        kernel.launch.name = next_text(message);
      } else if (is_launch && (field == 10 || field == 11)) {
        (field == 10 ? kernel.launch.grid : kernel.launch.block) = read_shape(message.get_message());
      } else {
        message.skip();
      }
    }
    fill_from_ncu_metrics(kernel);
    return kernel;
  }

 private:
  void read_metric(pbf_reader metric, ProfiledKernel& kernel) const {
    if (!metric.next(1, kVarint)) return;
    const uint32_t id = metric.get_uint32();
    if (id >= strings_.size() || !wanted_[id] || !metric.next(2, kBytes)) return;
    std::string_view text;
    if (const auto number = metric_number(metric.get_message(), text))
      kernel.metrics.set(strings_[id], *number);
    if (strings_[id] == ncu::kDeviceName) kernel.device.name = text;
  }

  const std::vector<std::string_view>& strings_;
  std::vector<bool> wanted_;
};

}  // namespace

Profile read_ncu_report(std::string_view bytes, const MetricFilter& wanted) {
  Profile profile{.format = "ncu-rep"};
  const Contents contents = split_into_entries(bytes, profile.notes);
  profile.damage = contents.damage;
  const EntryReader reader(contents.strings, wanted);
  for (size_t i = 0; i < contents.entries.size(); ++i) {
    try {
      profile.kernels.push_back(reader.read(contents.entries[i]));
    } catch (const protozero::exception&) {
      profile.damage = fmt::format("launch {} is damaged", i);
      break;
    }
  }
  if (profile.kernels.empty()) {
    throw input_error(
        "{}. Collect it again:\n  {}",
        profile.damage ? *profile.damage + ", and no kernel comes before that" : "it holds no kernels",
        kFullNcuCommand);
  }
  return profile;
}

}  // namespace fusewright
