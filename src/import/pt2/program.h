#pragma once

// What a .pt2 archive says, checked and typed, with nothing interpreted yet.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "ir/graph.h"

namespace fusewright::pt2 {

struct TensorType {
  std::optional<DType> dtype;  // Nothing for those that the IR lacks, such as complex numbers.
  Shape shape;                 // A null extent is one that depends on the data.
  std::vector<Expr> strides;
  Expr storage_offset;

  bool is_representable() const;
};

struct Argument {
  enum class Kind {
    kNone,
    kTensor,
    kSize,
    kReal,
    kBool,
    kText,
    kDType,
    kList,
    kPlacement,
    kLoadedScalar,
    kOther
  };

  Kind kind = Kind::kNone;
  // The name of a tensor, dtype or loaded scalar; a string; "device", or a layout or memory format's name.
  std::string text;
  Expr size;        // Integers, fixed or symbolic.
  double real = 0;  // Also 0 or 1 for a bool.
  std::vector<Argument> items;
};

struct Operation {
  std::string target;  // "aten.add.Tensor"
  std::vector<std::pair<std::string, Argument>> arguments;
  std::vector<Argument> results;
  Origin origin;
};

struct Input {
  enum class Kind { kUser, kWeight, kConstant };

  Kind kind;
  Argument argument;
  std::string path;  // A weight's place in the model.
  std::string data;  // A constant's dense bytes.
};

struct Output {
  Argument argument;
  std::string updates;  // The name of the tensor that it is written back to, or "" if it is returned.
};

// How nested tuples, lists and dicts hold a function's flat arguments or results.
struct Nesting {
  std::string type;               // "" for a leaf, else "builtins.tuple" and the like.
  std::vector<std::string> keys;  // Of a dict, each as JSON.
  std::string context;            // As PyTorch wrote it.
  std::vector<Nesting> children;
};

struct Program {
  std::string torch_version;
  std::vector<SizeSymbol> symbols;
  std::map<std::string, TensorType> tensors;
  std::vector<Input> inputs;
  std::vector<Operation> operations;
  std::vector<Output> outputs;
  std::vector<std::string> argument_names;
  Nesting arguments;  // A tuple of the positional arguments and a dict of the keyword ones.
  Nesting results;
  std::optional<std::string> description;  // The JSON that `fusewright export` adds.
};

// Reads the graph and small constants, never a pickle. Throws an input error for a damaged, foreign or
// newer file.
Program read_program(const Path& path);

}  // namespace fusewright::pt2
