#include "import/npz/npz.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/checksum.h"
#include "base/error.h"
#include "base/text.h"
#include "support/archive_writer.h"
#include "support/encoding.h"
#include "support/zip.h"

namespace fusewright {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMostDimensions = 32;

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"b1", DType::kBool}, {"u1", DType::kU8},  {"i1", DType::kI8},  {"u2", DType::kU16},
    {"i2", DType::kI16},  {"u4", DType::kU32}, {"i4", DType::kI32}, {"i8", DType::kI64},
    {"f2", DType::kF16},  {"f4", DType::kF32}, {"f8", DType::kF64}};

// The header is a Python dictionary. This gives what follows a key, with no spaces and one kind of quote.
std::string entry_of(std::string_view header, std::string_view key) {
  const std::string text = replace_all(replace_all(header, " ", ""), "\"", "'");
  const size_t place = text.find(fmt::format("'{}':", key));
  return place == std::string::npos ? "" : text.substr(place + key.size() + 3);
}

struct Encoding {
  DType dtype;
  bool is_big_endian;
};

Encoding encoding_from(const std::string& description, std::string_view origin) {
  const std::vector<std::string> quoted = split(description, '\'');
  const auto unknown = [&](const std::string& type) {
    return input_error("{} has the type {}, which no engine takes", origin, printable(shortened(type, 30)));
  };
  if (quoted.size() > 4 && quoted[0] == "[(" && quoted[4].starts_with(")]")) {
    const std::optional<DType> dtype = dtype_named(quoted[1]);
    if (!dtype || !is_float(*dtype) || !quoted[3].ends_with(fmt::format("u{}", size_of(*dtype))))
      throw unknown(quoted[1]);
    return {*dtype, quoted[3][0] == '>'};
  }
  if (quoted.size() < 3 || !quoted[0].empty() || quoted[1].size() < 2)
    throw input_error("{} holds records, not numbers. Save each field as its own array.", origin);
  const std::string code = quoted[1].substr(1);
  if (code[0] == 'O') {
    throw input_error("{} holds pickled Python objects, which are never loaded. Save arrays of numbers.",
                      origin);
  }
  if (code == "V2") return {DType::kBF16, false};  // As the ml_dtypes package saves it.
  for (const auto& [known, dtype] : kTypeCodes) {
    if (code == known) return {dtype, quoted[1][0] == '>'};
  }
  throw unknown(code == "u8" ? "uint64" : code[0] == 'c' ? "complex" : code[0] == 'U' ? "text" : code);
}

std::optional<std::vector<int64_t>> shape_from(const std::string& text) {
  const size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string::npos) return std::nullopt;
  std::vector<int64_t> shape;
  for (const std::string& word : split(replace_all(text.substr(1, end - 1), "L", ""), ',')) {
    if (word.empty()) continue;
    const auto [stop, failure] =
        std::from_chars(word.data(), word.data() + word.size(), shape.emplace_back());
    if (failure != std::errc() || stop != word.data() + word.size()) return std::nullopt;
  }
  return shape.size() <= kMostDimensions && checked_count(shape) >= 0 ? std::optional(shape) : std::nullopt;
}

void copy_from_column_major(std::string_view data, Array& array) {
  const int size = size_of(array.dtype);
  for (int64_t index = 0; index < array.count(); ++index) {
    int64_t source = 0;
    int64_t rest = index;
    for (auto extent = array.shape.rbegin(); extent != array.shape.rend(); rest /= *extent++)
      source = source * *extent + rest % *extent;
    std::memcpy(&array.bytes[index * size], &data[source * size], size);
  }
}

std::string frame_prefix(size_t frame) { return frame == 0 ? "" : fmt::format("frame{}/", frame); }

}  // namespace

Array parse_npy(std::string_view bytes, std::string_view origin) {
  if (!bytes.starts_with(kMagic)) throw input_error("{} is not a NumPy array", origin);
  const auto damaged = [&] { return input_error("{} is truncated or damaged; save it again", origin); };
  if (bytes.size() < 12) throw damaged();
  if (bytes[6] < 1 || bytes[6] > 3)
    throw input_error("{} is in version {} of NumPy's format, which is unknown", origin, int{bytes[6]});
  const DType length_type = bytes[6] == 1 ? DType::kU16 : DType::kU32;
  const size_t start = 8 + size_of(length_type);
  const size_t length = read_as_integer(length_type, &bytes[8], 0);
  if (length > bytes.size() - start || length > UINT16_MAX) throw damaged();
  const std::string_view header = bytes.substr(start, length);
  const std::string order = entry_of(header, "fortran_order");
  const auto shape = shape_from(entry_of(header, "shape"));
  if (!shape || !(order.starts_with("True") || order.starts_with("False"))) throw damaged();
  const Encoding encoding = encoding_from(entry_of(header, "descr"), origin);

  const int size = size_of(encoding.dtype);
  const std::string_view data = bytes.substr(start + length);
  if (data.size() != static_cast<size_t>(checked_count(*shape) * size)) throw damaged();
  Array array{encoding.dtype, *shape, std::string(data)};
  if (order.starts_with("True")) copy_from_column_major(data, array);
  for (auto element = array.bytes.begin(); encoding.is_big_endian && element != array.bytes.end();
       element += size) {
    std::reverse(element, element + size);
  }
  if (array.dtype == DType::kBool) {
    for (char& flag : array.bytes) flag = static_cast<char>(flag != 0);
  }
  return array;
}

std::string npy_bytes(const Array& array) {
  std::string type = fmt::format("[('{}', '<u{}')]", name_of(array.dtype), size_of(array.dtype));
  for (const auto& [code, dtype] : kTypeCodes) {
    if (dtype == array.dtype) type = fmt::format("'<{}'", code);
  }
  std::string header = fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': ({}{})}}", type,
                                   join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  std::string bytes = std::string(kMagic) + std::string("\1\0\0\0", 4);
  write_integer(DType::kU16, bytes.data(), 4, std::ssize(header));
  return bytes.append(header).append(array.bytes);
}

Arrays read_arrays(const Path& path) {
  Arrays arrays;
  if (const MappedFile file(path); !file.bytes().starts_with("PK")) {
    if (!file.bytes().starts_with(kMagic)) {
      throw input_error("{} is {}. Save the arrays with numpy.savez.", path.string(),
                        file.bytes().empty() ? "empty" : "neither an .npz nor an .npy file");
    }
    arrays["arr_0"] = parse_npy(file.bytes(), path.string());
    return arrays;
  }
  const ZipArchive archive(path);
  for (const auto& [name, bytes] : archive.entries()) {
    if (name.ends_with("data.pkl"))
      throw input_error("{} was saved by PyTorch. Save the arrays with numpy.savez.", path.string());
    if (!name.ends_with(".npy") || name.starts_with("__MACOSX/")) continue;
    const std::string key = name.substr(0, name.size() - 4);
    arrays[key] = parse_npy(bytes, fmt::format("'{}' in {}", printable(key), path.string()));
  }
  return arrays;
}

std::string npz_bytes(const Arrays& arrays) {
  ArchiveWriter writer(ArchiveWriter::Format::kZip);
  for (const auto& [name, array] : arrays) writer.add(name + ".npy", npy_bytes(array));
  return writer.finish();
}

std::vector<Arrays> split_frames(Arrays arrays) {
  std::vector<Arrays> frames(1);
  for (;;) {
    const std::string prefix = frame_prefix(frames.size());
    Arrays frame;
    for (auto entry = arrays.lower_bound(prefix); entry != arrays.end() && entry->first.starts_with(prefix);
         entry = arrays.erase(entry)) {
      frame[entry->first.substr(prefix.size())] = std::move(entry->second);
    }
    if (frame.empty()) break;
    frames.push_back(std::move(frame));
  }
  frames[0] = std::move(arrays);
  return frames;
}

Arrays join_frames(std::vector<Arrays> frames) {
  Arrays arrays;
  for (size_t frame = 0; frame < frames.size(); ++frame) {
    for (auto& [name, array] : frames[frame]) arrays[frame_prefix(frame) + name] = std::move(array);
  }
  return arrays;
}

Arrays with_names(Arrays arrays, const std::vector<std::string>& names) {
  for (size_t position = 0; position < names.size(); ++position) {
    const std::string unnamed = fmt::format("arr_{}", position);
    if (!arrays.contains(unnamed) || arrays.contains(names[position])) continue;
    arrays[names[position]] = std::move(arrays[unnamed]);
    arrays.erase(unnamed);
  }
  return arrays;
}

std::string arrays_checksum(const std::vector<Arrays>& frames) {
  std::string text;
  for (const Arrays& frame : frames) {
    for (const auto& [name, array] : frame)
      text += fmt::format("{} {}[{}] {},", name, name_of(array.dtype), join(array.shape, ","),
                          checksum(array.bytes));
    text += "\n";
  }
  return checksum(text);
}

}  // namespace fusewright
