#include "import/onnx/inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace fusewright::onnx {
namespace {

constexpr int64_t kFewestDefaultVoxels = 4096;

class InputSizes {
 public:
  InputSizes(Context& context, std::vector<Port> ports) : context_(context), ports_(std::move(ports)) {
    for (Port& port : ports_) {
      settle_rank(port);
      for (size_t each = 0; each < port.shape->size(); ++each) {
        Dimension& dimension = (*port.shape)[each];
        if (dimension.extent >= 0 || dimension.name.empty() || dimension.name == "?")
          dimension.name = fmt::format("{}:{}", port.name, each);
        for (const Arrays& sample : context.options.samples)
          seen_[dimension.name].push_back(sample.at(port.name).shape[each]);
      }
    }
    for (const FreeSize& size : context.options.sizes) add_free_size(size);
  }

  const std::vector<Port>& ports() const { return ports_; }

  Shape shape_of(const Port& port) {
    Shape shape;
    std::vector<int64_t> largest;
    for (const Dimension& dimension : *port.shape) {
      if (!sizes_.contains(dimension.name)) sizes_[dimension.name] = size_of(port, dimension, shape.size());
      shape.push_back(sizes_[dimension.name]);
      largest.push_back(shape.back()->range.high);
    }
    if (shape.size() > kMostDimensions || checked_count(largest) < 0)
      throw input_error("the input '{}' is too large: [{}]", port.name, join(largest, ", "));
    for (const Arrays& sample : context_.options.samples) {
      const auto fits = [](int64_t extent, Expr size) {
        return Interval{extent, extent}.within(size->range);
      };
      if (std::ranges::equal(sample.at(port.name).shape, shape, fits)) continue;
      throw input_error("a sample of '{}' has the shape [{}], but the engine would take [{}]", port.name,
                        join(sample.at(port.name).shape, ", "), join(shape, ", ", [](Expr size) {
                          const auto [low, high] = size->range;
                          return low == high ? std::to_string(low) : fmt::format("{}..{}", low, high);
                        }));
    }
    return shape;
  }

 private:
  void settle_rank(Port& port) const {
    const std::optional<DType> dtype = dtype_from(port.type);
    if (!dtype)
      throw input_error("the input '{}' holds {}, which an engine cannot take", port.name,
                        type_name(port.type));
    for (const Arrays& sample : context_.options.samples) {
      if (!sample.contains(port.name)) {
        throw input_error("the samples have no '{}'. They have {}, and the model takes {}.", port.name,
                          join(sample, ", ", [](const auto& entry) { return "'" + entry.first + "'"; }),
                          input_list());
      }
      const Array& array = sample.at(port.name);
      if (!port.shape) port.shape.emplace(array.shape.size());
      if (array.dtype == *dtype && array.shape.size() == port.shape->size()) continue;
      throw input_error("a sample of '{}' is {}[{}], but the model takes {} with {} dimensions", port.name,
                        name_of(array.dtype), join(array.shape, ", "), name_of(*dtype), port.shape->size());
    }
    if (!port.shape) throw input_error("the model gives its input '{}' no shape. Give --npz.", port.name);
  }

  std::string input_list() const {
    return join(ports_, ", ", [](const Port& port) { return "'" + port.name + "'"; });
  }

  void add_free_size(const FreeSize& size) {
    Expr free;
    for (const auto& [input, place] : size.places) {
      auto port = std::ranges::find(ports_, input, &Port::name);
      for (size_t position = 0; port == ports_.end() && position < ports_.size(); ++position) {
        if (input == std::to_string(position)) port = ports_.begin() + static_cast<int64_t>(position);
      }
      const int64_t rank = port != ports_.end() ? std::ssize(*port->shape) : 0;
      if (place < -rank || place >= rank)
        throw input_error("--dynamic names {}:{}, which is not a dimension of {}", input, place,
                          input_list());
      const std::string& name = (*port->shape)[(place + rank) % rank].name;
      if (!free) free = context_.add_symbol(size.name, size.range, seen_[name].empty() ? 16 : seen_[name][0]);
      sizes_[name] = free;
      if (name == kVoxels) context_.max_voxels = size.range.high;
    }
  }

  Expr size_of(const Port& port, const Dimension& dimension, size_t place) {
    if (dimension.extent >= 0) return dimension.extent;
    const std::vector<int64_t>& seen = seen_[dimension.name];
    const std::optional<int64_t> max_voxels = context_.options.max_voxels;
    if (seen.empty() && !(dimension.name == kVoxels && max_voxels)) {
      throw input_error("the size '{}' of the input '{}' is left open. Give --npz to fix it, or {}.",
                        dimension.name, port.name,
                        dimension.name == kVoxels ? "--max-voxels N"
                                                  : fmt::format("--dynamic n=1..64@{}:{}", port.name, place));
    }
    if (dimension.name == kVoxels) {
      context_.max_voxels =
          max_voxels ? *max_voxels : std::max(kFewestDefaultVoxels, 2 * std::ranges::max(seen));
      return context_.add_symbol(kVoxels, {0, context_.max_voxels}, seen.empty() ? *max_voxels / 2 : seen[0]);
    }
    const auto [low, high] = std::ranges::minmax(seen);
    return low == high ? Expr(low) : context_.add_symbol(dimension.name, {low, high}, seen[0]);
  }

  Context& context_;
  std::vector<Port> ports_;
  std::map<std::string, std::vector<int64_t>> seen_;  // Each dimension's extents in the samples.
  std::map<std::string, Expr> sizes_;
};

}  // namespace

std::vector<std::string> input_names(const Model& model) {
  std::set<std::string> initialized;
  for (const Tensor& tensor : model.graph.initializers) initialized.insert(tensor.name);
  std::vector<std::string> names;
  for (const Port& port : model.graph.inputs) {
    if (initialized.insert(port.name).second) names.push_back(port.name);
  }
  return names;
}

std::map<std::string, ValueId> add_inputs(Context& context, const Model& model) {
  context.model.input_names = input_names(model);
  context.max_voxels = context.options.max_voxels.value_or(0);
  std::vector<Port> ports;
  for (const std::string& name : context.model.input_names)
    ports.push_back(*std::ranges::find(model.graph.inputs, name, &Port::name));
  InputSizes sizes(context, std::move(ports));
  std::map<std::string, ValueId> values;
  for (const Port& port : sizes.ports()) {
    const Value input{port.name, ValueKind::kInput, *dtype_from(port.type), sizes.shape_of(port)};
    values[port.name] = context.typed(context.builder.add_source(input), port.type);
  }
  return values;
}

}  // namespace fusewright::onnx
