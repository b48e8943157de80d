#pragma once

// An ONNX file as plain data. Fields are read by their numbers in onnx.proto.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/array.h"
#include "base/files.h"

namespace fusewright::onnx {

inline constexpr int kNewestOpset = 29;
inline constexpr size_t kMostDimensions = 16;

// Nothing for a type that kernels lack. An integer of under 8 bits is held in a byte.
std::optional<DType> dtype_from(int64_t type);
std::optional<int> narrow_bits(int64_t type);  // Of such an integer.
std::string type_name(int64_t type);

struct Tensor {
  std::string name;
  int64_t type = 0;
  std::optional<Array> array;  // Absent for a type that kernels lack.
};

struct Subgraph;

struct Attribute {
  std::vector<int64_t> integers;  // One, or a list.
  std::vector<double> numbers;
  std::vector<std::string> texts;
  std::shared_ptr<Tensor> tensor;
  std::shared_ptr<Subgraph> graph;
  std::string reference;  // In a function: the caller's attribute that it stands for.
};

using Attributes = std::map<std::string, Attribute>;

struct Operation {
  std::string name;
  std::string type;  // Prefixed by its domain and "::", unless that is ONNX's own.
  std::string overload;
  std::vector<std::string> inputs;  // An empty name is an optional one that is left out.
  std::vector<std::string> outputs;
  Attributes attributes;
};

struct Dimension {
  int64_t extent = -1;  // Negative if it is not fixed.
  std::string name;
};

struct Port {
  std::string name;
  int64_t type = 0;  // Zero for anything but a tensor.
  std::optional<std::vector<Dimension>> shape;
};

struct Subgraph {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Tensor> initializers;
  std::vector<Operation> operations;
};

struct Function {
  Subgraph body;
  Attributes defaults;
};

struct Model {
  int64_t opset = 0;
  Subgraph graph;
  std::map<std::pair<std::string, std::string>, Function> functions;  // By type and overload.
  std::map<std::string, std::string> metadata;
  std::vector<Path> external_files;
  std::string checksum;  // Of the file and of its external data.
};

// Both throw an input error that names `path`. External data must lie within its folder.
Model read_model(const Path& path);
Model parse_model(std::string_view bytes, const Path& path);

}  // namespace fusewright::onnx
