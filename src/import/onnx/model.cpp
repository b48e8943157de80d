#include "import/onnx/model.h"

#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <charconv>

#include "base/checksum.h"
#include "base/error.h"
#include "base/text.h"
#include "support/encoding.h"

namespace fusewright::onnx {
namespace {

constexpr int kDeepestSubgraph = 32;

struct TypeFacts {
  const char* name;
  std::optional<DType> dtype;
  int packed_bits = 0;
};

constexpr TypeFacts kTypes[] = {
    {"no tensor"},
    {"float32", DType::kF32},
    {"uint8", DType::kU8},
    {"int8", DType::kI8},
    {"uint16", DType::kU16},
    {"int16", DType::kI16},
    {"int32", DType::kI32},
    {"int64", DType::kI64},
    {"string"},
    {"bool", DType::kBool},
    {"float16", DType::kF16},
    {"float64", DType::kF64},
    {"uint32", DType::kU32},
    {"uint64"},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::kBF16},
    {"float8e4m3fn", DType::kF8E4M3},
    {"float8e4m3fnuz"},
    {"float8e5m2", DType::kF8E5M2},
    {"float8e5m2fnuz"},
    {"uint4", DType::kU8, 4},
    {"int4", DType::kI8, 4},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2", DType::kU8, 2},
    {"int2", DType::kI8, 2},
};

TypeFacts facts_of_type(int64_t type) {
  return type >= 0 && type < std::ssize(kTypes) ? kTypes[type] : TypeFacts{"an unknown type"};
}

// One field of a message, whichever way it was written. protozero itself only asserts the wire type.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() {
    using enum protozero::pbf_wire_type;
    if (!reader_.next()) return false;
    number_ = reader_.tag();
    if (reader_.wire_type() == varint) {
      integer = reader_.get_int64();
      bytes = {};
      return true;
    }
    const char* start = reader_.data().data();
    if (reader_.wire_type() == length_delimited) {
      start = reader_.get_view().data();
    } else {
      reader_.skip();
    }
    bytes = {start, reader_.data().data()};
    return true;
  }

  std::string text() const { return std::string(bytes); }

  // A repeated field comes packed, or one item at a time.
  void append_integers(std::vector<int64_t>& list) const {
    if (bytes.data() == nullptr) list.push_back(integer);
    for (const char* next = bytes.data(); next != bytes.data() + bytes.size();)
      list.push_back(static_cast<int64_t>(protozero::decode_varint(&next, bytes.data() + bytes.size())));
  }

  uint32_t number() const { return number_; }

  int64_t integer = 0;
  std::string_view bytes;

 private:
  protozero::pbf_reader reader_;
  uint32_t number_ = 0;
};

std::pair<std::string, std::string> key_and_value(std::string_view message) {
  std::pair<std::string, std::string> entry;
  for (Fields field(message); field.next();) {
    if (field.number() <= 2) (field.number() == 1 ? entry.first : entry.second) = field.text();
  }
  return entry;
}

std::string qualified(const std::string& domain, const std::string& type) {
  return domain.empty() || domain == "ai.onnx" ? type : domain + "::" + type;
}

std::string unpacked(std::string_view packed, int bits, int64_t count, bool is_signed) {
  std::string bytes(count, '\0');
  for (int64_t index = 0; index < count; ++index) {
    const auto top = static_cast<uint8_t>(packed[index * bits / 8] >> (index * bits % 8) << (8 - bits));
    bytes[index] = static_cast<char>((is_signed ? static_cast<int8_t>(top) : top) >> (8 - bits));
  }
  return bytes;
}

class Parser {
 public:
  explicit Parser(Path path) : path_(std::move(path)) {}

  Model parse(std::string_view bytes) {
    bool has_graph = false;
    for (Fields field(bytes); field.next();) {
      if (field.number() == 7) model_.graph = subgraph(field.bytes, 0);
      if (field.number() == 8) read_opset(field.bytes);
      if (field.number() == 14) model_.metadata.insert(key_and_value(field.bytes));
      if (field.number() == 25) read_function(field.bytes);
      has_graph |= field.number() == 7;
    }
    if (!has_graph || !has_opset_) throw protozero::exception();
    model_.checksum = checksum(checksum(bytes) + external_checksums_);
    return std::move(model_);
  }

 private:
  void read_opset(std::string_view message) {
    std::string domain;
    int64_t version = 0;
    for (Fields field(message); field.next();) {
      if (field.number() == 1) domain = field.text();
      if (field.number() == 2) version = field.integer;
    }
    if (qualified(domain, "").empty()) model_.opset = version;
    has_opset_ = true;
  }

  void read_function(std::string_view message) {
    Function function;
    std::map<uint32_t, std::string> texts;
    for (Fields field(message); field.next();) {
      if (field.number() == 4) function.body.inputs.push_back({field.text()});
      if (field.number() == 5) function.body.outputs.push_back({field.text()});
      if (field.number() == 7) function.body.operations.push_back(operation(field.bytes, 0));
      if (field.number() == 11) function.defaults.insert(attribute(field.bytes, 0));
      if (field.number() != 7) texts[field.number()] = field.text();
    }
    model_.functions[{qualified(texts[10], texts[1]), texts[13]}] = std::move(function);
  }

  Subgraph subgraph(std::string_view message, int depth) {
    if (depth > kDeepestSubgraph)
      throw input_error("{} nests graphs over {} deep", path_.string(), kDeepestSubgraph);
    Subgraph graph;
    for (Fields field(message); field.next();) {
      if (field.number() == 1) graph.operations.push_back(operation(field.bytes, depth));
      if (field.number() == 5) graph.initializers.push_back(tensor(field.bytes));
      if (field.number() == 11) graph.inputs.push_back(port(field.bytes));
      if (field.number() == 12) graph.outputs.push_back(port(field.bytes));
      if (field.number() == 15)
        throw input_error("{} has sparse initializers. Export it with dense ones.", path_.string());
    }
    return graph;
  }

  static std::optional<std::string_view> child(std::string_view message, uint32_t number) {
    for (Fields field(message); field.next();) {
      if (field.number() == number) return field.bytes;
    }
    return std::nullopt;
  }

  static Port port(std::string_view message) {
    Port port{std::string(child(message, 1).value_or(""))};
    for (Fields field(child(child(message, 2).value_or(""), 1).value_or("")); field.next();) {
      if (field.number() == 1) port.type = field.integer;
      if (field.number() != 2) continue;
      port.shape.emplace();
      for (Fields entry(field.bytes); entry.next();) {
        Dimension& dimension = port.shape->emplace_back();
        for (Fields part(entry.bytes); part.next();) {
          if (part.number() == 1) dimension.extent = part.integer;
          if (part.number() == 2) dimension.name = part.text();
        }
      }
    }
    return port;
  }

  Operation operation(std::string_view message, int depth) {
    Operation result;
    std::string domain;
    for (Fields field(message); field.next();) {
      if (field.number() == 1) result.inputs.push_back(field.text());
      if (field.number() == 2) result.outputs.push_back(field.text());
      if (field.number() == 3) result.name = field.text();
      if (field.number() == 4) result.type = field.text();
      if (field.number() == 5) result.attributes.insert(attribute(field.bytes, depth));
      if (field.number() == 7) domain = field.text();
      if (field.number() == 8) result.overload = field.text();
    }
    result.type = qualified(domain, result.type);
    return result;
  }

  std::pair<std::string, Attribute> attribute(std::string_view message, int depth) {
    std::string name;
    Attribute result;
    int64_t type = 0;
    for (Fields field(message); field.next();) {
      const uint32_t number = field.number();
      if (number == 1) name = field.text();
      for (size_t each = 0; (number == 2 || number == 7) && each < field.bytes.size() / 4; ++each)
        result.numbers.push_back(read_as_double(DType::kF32, field.bytes.data(), static_cast<int64_t>(each)));
      if (number == 3 || number == 8) field.append_integers(result.integers);
      if (number == 4 || number == 9) result.texts.push_back(field.text());
      if (number == 5) result.tensor = std::make_shared<Tensor>(tensor(field.bytes));
      if (number == 6) result.graph = std::make_shared<Subgraph>(subgraph(field.bytes, depth + 1));
      if (number == 20) type = field.integer;
      if (number == 21) result.reference = field.text();
    }
    // A proto3 writer leaves out a zero.
    if (type == 1) result.numbers.resize(1);
    if (type == 2) result.integers.resize(1);
    if (type == 3) result.texts.resize(1);
    return {name, std::move(result)};
  }

  Tensor tensor(std::string_view message) {
    Tensor result;
    Array array;
    std::vector<int64_t> integers;
    std::map<std::string, std::string> external;
    bool is_external = false;
    for (Fields field(message); field.next();) {
      const uint32_t number = field.number();
      if (number == 1) field.append_integers(array.shape);
      if (number == 2) result.type = field.integer;
      if (number == 4 || number == 9 || number == 10) array.bytes += field.bytes;
      if (number == 5 || number == 7 || number == 11) field.append_integers(integers);
      if (number == 8) result.name = field.text();
      if (number == 13) external.insert(key_and_value(field.bytes));
      if (number == 14) is_external = field.integer == 1;
    }
    const TypeFacts facts = facts_of_type(result.type);
    if (!facts.dtype) return result;
    array.dtype = *facts.dtype;
    const int size = size_of(array.dtype);
    for (const int64_t& bits : integers) array.bytes.append(reinterpret_cast<const char*>(&bits), size);
    const int64_t count = array.shape.size() <= kMostDimensions ? checked_count(array.shape) : -1;
    const int64_t wanted = facts.packed_bits > 0 ? (count * facts.packed_bits + 7) / 8 : count * size;
    if (is_external) array.bytes = external_bytes(external, wanted);
    if (count < 0 || std::ssize(array.bytes) != wanted) {
      throw input_error("{} is damaged: the tensor '{}' has {} bytes, which does not fit its shape [{}]",
                        path_.string(), printable(result.name), array.bytes.size(), join(array.shape, ", "));
    }
    if (facts.packed_bits > 0)
      array.bytes = unpacked(array.bytes, facts.packed_bits, count, is_signed(array.dtype));
    result.array = std::move(array);
    return result;
  }

  std::string_view external_bytes(std::map<std::string, std::string> place, int64_t wanted) {
    namespace fs = std::filesystem;
    const Path folder = fs::absolute(path_).parent_path();
    const Path named = Path(place["location"]).lexically_normal();
    const auto is_within = [](const Path& file, const Path& root) {
      const Path relative = fs::weakly_canonical(file).lexically_relative(fs::weakly_canonical(root));
      return !relative.empty() && *relative.begin() != "..";
    };
    // A download cache links a model and its data to files that lie together elsewhere.
    const Path file = folder / named;
    if (named.empty() || named.is_absolute() || *named.begin() == ".." ||
        !(is_within(file, folder) || is_within(file, fs::weakly_canonical(path_).parent_path()))) {
      throw input_error("{} keeps weights in '{}', which is outside its folder", path_.string(),
                        printable(place["location"]));
    }
    if (!fs::is_regular_file(file)) {
      throw input_error("{} keeps weights in '{}', which is not beside it. Copy both files.", path_.string(),
                        printable(named.string()));
    }
    const auto [entry, is_new] = files_.try_emplace(file, file);
    if (is_new) model_.external_files.push_back(file);
    const auto number = [&](const char* key, size_t otherwise) {
      const std::string& text = place[key];
      std::from_chars(text.data(), text.data() + text.size(), otherwise);
      return otherwise;
    };
    const std::string_view all = entry->second.bytes();
    const std::string_view bytes =
        all.substr(std::min(number("offset", 0), all.size()), number("length", wanted));
    external_checksums_ += checksum(bytes);
    return bytes;
  }

  Path path_;
  Model model_;
  bool has_opset_ = false;
  std::map<Path, MappedFile> files_;
  std::string external_checksums_;
};

}  // namespace

std::optional<DType> dtype_from(int64_t type) { return facts_of_type(type).dtype; }

std::optional<int> narrow_bits(int64_t type) {
  const int bits = facts_of_type(type).packed_bits;
  return bits > 0 ? std::optional(bits) : std::nullopt;
}

std::string type_name(int64_t type) { return facts_of_type(type).name; }

Model parse_model(std::string_view bytes, const Path& path) {
  if (bytes.empty()) throw input_error("{} is empty", path.string());
  if (bytes.starts_with("version https://git-lfs"))
    throw input_error("{} is a Git LFS pointer, not a model. Run `git lfs pull`.", path.string());
  if (bytes.starts_with("PK") || bytes.starts_with("\x1f\x8b"))
    throw input_error("{} is an archive, not an ONNX model. `fusewright prepare` makes one.", path.string());
  try {
    return Parser(path).parse(bytes);
  } catch (const protozero::exception&) {
    throw input_error("{} is not a binary ONNX model, or is truncated or damaged. Copy or export it again.",
                      path.string());
  }
}

Model read_model(const Path& path) { return parse_model(MappedFile(path).bytes(), path); }

}  // namespace fusewright::onnx
