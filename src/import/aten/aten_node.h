#pragma once

#include <map>
#include <set>
#include <string>

#include "import/ops/builder.h"
#include "import/pt2/importer.h"

namespace fusewright {

// One ATen operation, as its lowering sees it. It notes each argument that is read, since one that is left
// unread may change the operator's meaning.
class AtenNode {
 public:
  using Names = std::map<std::string, ValueId>;

  AtenNode(const pt2::Program& program, const pt2::Operation& operation, const Names& names, Builder& builder,
           const pt2::ImportOptions& import_options);

  Builder& builder;
  const pt2::ImportOptions& options;
  const bool may_call_library;
  bool is_activated = false;  // See pt2::activated_tensors().

  bool has(const std::string& name);  // Given, and not None.
  bool is_tensor(const std::string& name);
  bool is_loaded_scalar(const std::string& name);  // As `.item()` gives.
  void ignore(std::initializer_list<const char*> names);
  std::optional<std::string> unread_argument() const;

  ValueId tensor(const std::string& name);
  std::vector<std::optional<ValueId>> tensors(const std::string& name);
  const pt2::TensorType& type_of(const std::string& name);
  Expr size(const std::string& name, Expr otherwise = {});
  std::vector<Expr> sizes(const std::string& name);
  int64_t integer(const std::string& name, int64_t otherwise = 0);
  std::vector<int64_t> integers(const std::string& name, std::vector<int64_t> otherwise = {});
  int dimension(const std::string& name, int rank, int64_t otherwise = 0);
  double number(const std::string& name, double otherwise = 0);
  bool flag(const std::string& name, bool otherwise = false) { return number(name, otherwise) != 0; }
  std::string text(const std::string& name, const std::string& otherwise = "");

  // A tensor's element or a scalar, in the compute type of `dtype`.
  Expr operand(const std::string& name, const Index& index, DType dtype);
  Expr operand_or(double otherwise, const std::string& name, const Index& index, DType dtype);
  // The type that PyTorch promotes two operands to.
  DType common_type(const std::string& a, const std::string& b);

  size_t result_count() const { return operation_.results.size(); }
  const Shape& shape(size_t result = 0) const { return result_type(result).shape; }
  DType dtype(size_t result = 0) const { return *result_type(result).dtype; }

  // A Map of the result's shape and type, and a value converted to those.
  ValueId map(const ElementFunction& element, size_t result = 0) {
    return builder.map(shape(result), dtype(result), element);
  }
  ValueId as_result(ValueId value, size_t result = 0);

 private:
  const pt2::Argument* find(const std::string& name);
  const pt2::Argument& get(const std::string& name, pt2::Argument::Kind kind);
  const pt2::TensorType& result_type(size_t result) const;
  ValueId value_named(const std::string& name) const;

  const pt2::Program& program_;
  const pt2::Operation& operation_;
  const Names& names_;
  std::set<std::string> read_;
};

// Gives one value per result. It throws Unsupported for a form that it does not cover, and LeftToLibrary
// where PyTorch's own kernel is the better choice.
using Lowering = std::function<std::vector<ValueId>(AtenNode& node)>;

struct LeftToLibrary {};

// By name without the overload, such as "add", or with it where the overloads differ: "max.dim".
using Lowerings = std::map<std::string, Lowering>;

void add_elementwise_lowerings(Lowerings& table);
void add_movement_lowerings(Lowerings& table);
void add_indexing_lowerings(Lowerings& table);
void add_reduction_lowerings(Lowerings& table);
void add_layer_lowerings(Lowerings& table);
void add_recurrent_lowerings(Lowerings& table);
void add_sampling_lowerings(Lowerings& table);

struct LoweringFamily {
  std::string title;
  void (*add_to)(Lowerings& table);
};

const std::vector<LoweringFamily>& lowering_families();
const Lowerings& aten_lowerings();

// Enters a lowering with a single result under each of the space-separated names.
void define(Lowerings& table, std::string_view names, const std::function<ValueId(AtenNode&)>& lower);

}  // namespace fusewright
