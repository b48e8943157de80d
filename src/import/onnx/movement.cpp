// Operators that make or rearrange tensors without looking at their elements.

#include "import/ops/movement.h"

#include <algorithm>
#include <cmath>

#include "import/onnx/operator.h"
#include "ir/polynomial.h"

namespace fusewright::onnx {
namespace {

const Array& array_of(const Attribute& attribute) {
  require(attribute.tensor != nullptr, "its value is not a tensor");
  required_dtype(attribute.tensor->type);
  return *attribute.tensor->array;
}

ValueId constant_node(Operator& op) {
  if (const Attribute* value = op.attribute("value"))
    return op.context.add_constant("constant", array_of(*value));
  for (const std::string name : {"value_int", "value_ints", "value_float", "value_floats"}) {
    const Attribute* value = op.attribute(name);
    if (value == nullptr) continue;
    const bool is_integer = name.starts_with("value_int");
    const int64_t count = is_integer ? std::ssize(value->integers) : std::ssize(value->numbers);
    require(name.ends_with('s') || count == 1, "its value is missing");
    Array array{is_integer ? DType::kI64 : DType::kF32, name.ends_with('s') ? Integers{count} : Integers()};
    array.bytes.resize(count * size_of(array.dtype));
    for (int64_t each = 0; each < count; ++each) {
      is_integer ? write_integer(array.dtype, array.bytes.data(), each, value->integers[each])
                 : write_double(array.dtype, array.bytes.data(), each, value->numbers[each]);
    }
    return op.context.add_constant("constant", std::move(array));
  }
  throw Unsupported("its value is text or sparse");
}

Shape shape_input(const Operator& op, size_t input) {
  Shape shape = op.sizes(input);
  require(shape.size() <= kMostDimensions, "its result has too many dimensions");
  for (Expr& extent : shape) {
    require(extent->range.high >= 0, "it is given a negative size");
    extent = maximum(extent, 0);
  }
  return shape;
}

ValueId constant_of_shape(Operator& op) {
  const Attribute* given = op.attribute("value");
  const Array value = given != nullptr ? array_of(*given) : Array{DType::kF32, {}, std::string(4, '\0')};
  require(value.count() == 1, "its value is not one number");
  return op.builder.map(shape_input(op, 0), value.dtype,
                        [&](const Index&) { return element_of(value.dtype, value.bytes, 0); });
}

ValueId range(Operator& op) {
  op.attribute("stash_type");
  if (is_float(op.dtype())) {
    const double count = std::ceil((op.reals(1).at(0) - op.reals(0).at(0)) / op.reals(2).at(0));
    require(count < static_cast<double>(kMostArrayElements), "it has no end");
    return op.builder.map({static_cast<int64_t>(std::max(count, 0.0))}, op.dtype(), [&](const Index& index) {
      return op.scalar(0) + promote(index[0], op.dtype()) * op.scalar(2);
    });
  }
  const Expr start = op.sizes(0).at(0);
  const Expr span = op.sizes(1).at(0) - start;
  const int64_t step = op.constants(2).at(0);
  require(step != 0, "its step is zero");
  require(start->range.within({1 - kMostArrayElements, kMostArrayElements - 1}), "its start is too large");
  return op.builder.map({maximum(ceil_div(step > 0 ? span : -span, std::abs(step)), 0)}, op.dtype(),
                        [&](const Index& index) { return start + index[0] * step; });
}

ValueId shape_node(Operator& op) {
  const auto place = [&](int64_t given) {
    return std::clamp<int64_t>(given < 0 ? given + op.rank() : given, 0, op.rank());
  };
  const int64_t start = place(op.integer("start", 0));
  const Shape extents = part_of(op.shape(), start, std::max(start, place(op.integer("end", op.rank()))));
  return literal(op.builder, {std::ssize(extents)}, DType::kI64, extents);
}

ValueId reshape(Operator& op) {
  const bool allows_zero = op.flag("allowzero");
  Shape shape = op.sizes(1);
  for (size_t each = 0; each < shape.size(); ++each) {
    if (shape[each] == 0 && !allows_zero) shape[each] = op.shape().at(each);
  }
  const Expr count = element_count(op.shape());
  if (const auto open = std::ranges::find(shape, Expr(-1)); open != shape.end()) {
    *open = 1;
    const Expr rest = element_count(shape);
    require(rest->range.low >= 0 && rest != 0, "the size that it leaves open cannot be worked out");
    *open = divide_exactly(count, rest).value_or(count / rest);
  }
  require(std::ranges::all_of(shape, [](Expr extent) { return extent->range.high >= 0; }),
          "a size is negative");
  op.require_equal(count, element_count(shape));
  return reshaped(op.builder, op.input(0), shape);
}

ValueId flatten_node(Operator& op) {
  const int64_t given = op.integer("axis", 1);
  const int axis = given == op.rank() ? op.rank() : normalised_dimension(given, op.rank());
  return reshaped(op.builder, op.input(0),
                  {element_count(part_of(op.shape(), 0, axis)), element_count(part_of(op.shape(), axis))});
}

ValueId squeeze(Operator& op) {
  const std::optional<Integers> axes = op.attribute_or_input("axes", 1);
  Shape shape;
  for (int each = 0; each < op.rank(); ++each) {
    const Expr extent = op.shape()[each];
    const auto is_this = [&](int64_t axis) { return normalised_dimension(axis, op.rank()) == each; };
    if (axes ? std::ranges::any_of(*axes, is_this) : extent == 1) {
      op.require_equal(extent, 1);
      continue;
    }
    shape.push_back(extent);
    if (!axes) {
      op.context.check(
          {}, [&](const Index&) { return logical_not(equal(extent, 1)); },
          op.place() + " would drop a dynamic dimension, since its size is 1");
    }
  }
  return reshaped(op.builder, op.input(0), shape);
}

ValueId unsqueeze(Operator& op) {
  Integers axes = op.attribute_or_input("axes", 1).value_or(Integers());
  Shape shape = op.shape();
  for (int64_t& axis : axes) axis = normalised_dimension(axis, op.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "it names an axis twice");
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshaped(op.builder, op.input(0), shape);
}

ValueId transpose(Operator& op) {
  const Integers all = dimensions_between(0, op.rank());
  const Integers order = op.integers("perm", {all.rbegin(), all.rend()});
  require(std::ranges::is_permutation(order, all), "its 'perm' is not a permutation");
  return permuted(op.builder, op.input(0), order);
}

ValueId concat(Operator& op) {
  const int axis = op.axis(0);
  Results parts;
  Expr total = 0;
  for (size_t each = 0; each < op.input_count(); ++each) {
    if (op.shape(each) == Shape{0}) continue;  // PyTorch lets this one join anything.
    if (!parts.empty())
      op.require_shape(each, replaced(op.builder.shape(parts[0]), axis, op.shape(each).at(axis)));
    parts.push_back(op.input(each));
    total = total + op.shape(each).at(axis);
  }
  if (parts.empty()) return op.input(0);
  return joined(op.builder, parts, axis, replaced(op.builder.shape(parts[0]), axis, total), op.dtype());
}

Results split_node(Operator& op) {
  const int axis = op.axis(0);
  const Expr extent = op.shape()[axis];
  const Integers given = op.integers("split");
  Shape lengths = op.has(1) ? shape_input(op, 1) : Shape(given.begin(), given.end());
  const int64_t parts = op.integer("num_outputs", static_cast<int64_t>(op.output_count()));
  require(parts == static_cast<int64_t>(op.output_count()) && parts > 0,
          "it has the wrong number of outputs");
  if (lengths.empty()) {
    const Expr most = ceil_div(extent, parts);
    for (int64_t part = 0; part < parts; ++part) lengths.push_back(clamp(extent - most * part, 0, most));
  }
  Results results;
  Expr start = 0;
  for (const Expr length : lengths) {
    results.push_back(sliced(op.builder, op.input(0), {axis, start, length}));
    start = start + length;
  }
  op.require_equal(start, extent);
  return results;
}

ValueId slice(Operator& op) {
  const auto bounds = [&](const char* name, size_t input) {
    const Integers given = op.integers(name);
    return op.has(input) ? op.sizes(input) : Shape(given.begin(), given.end());
  };
  const Shape starts = bounds("starts", 1);
  const Shape ends = bounds("ends", 2);
  const Integers axes = op.attribute_or_input("axes", 3).value_or(dimensions_between(0, std::ssize(starts)));
  const Integers steps = op.has(4) ? op.constants(4) : Integers(starts.size(), 1);
  ValueId result = op.input(0);
  for (size_t each = 0; each < starts.size(); ++each) {
    const int axis = normalised_dimension(axes.at(each), op.rank());
    const Expr extent = op.shape().at(axis);
    const int64_t step = steps.at(each);
    require(step != 0, "its step is zero");
    const auto from_front = [&](Expr bound) {
      require(bound->range.low >= 0 || bound->range.high < 0, "a dynamic bound may count from either end");
      return bound->range.low >= 0 ? bound : bound + extent;
    };
    const Expr last = step > 0 ? extent : extent - 1;
    const Expr start = clamp(from_front(starts[each]), 0, last);
    const Expr end = clamp(from_front(ends.at(each)), step > 0 ? 0 : -1, last);
    const Expr count = maximum(ceil_div(step > 0 ? end - start : start - end, std::abs(step)), 0);
    result = sliced(op.builder, result, {axis, start, count, step});
  }
  return result;
}

ValueId tile(Operator& op) {
  const Shape from = op.shape();
  Shape shape = shape_input(op, 1);
  require(shape.size() == from.size(), "it needs one count per dimension");
  std::ranges::transform(shape, from, shape.begin(), std::multiplies());
  return reindexed(op.builder, op.input(0), shape, [&](Index index) {
    std::ranges::transform(index, from, index.begin(), std::modulus());
    return index;
  });
}

ValueId pad(Operator& op) {
  const std::string mode = op.choice("mode", "constant reflect edge wrap");
  const Integers old_form = op.integers("pads");
  const Shape pads = op.has(1) ? op.sizes(1) : Shape(old_form.begin(), old_form.end());
  const Integers axes = op.has(3) ? op.constants(3) : dimensions_between(0, op.rank());
  require(pads.size() == 2 * axes.size(), "it needs two pads per axis");
  const Expr fill = op.has(2) ? op.scalar(2) : real(op.number("value", 0), op.dtype());
  // Negative pads crop first, and the rest is padded from what is left.
  ValueId source = op.input(0);
  Shape shape = op.shape();
  Index before(shape.size(), 0);
  for (size_t each = 0; each < axes.size(); ++each) {
    const int axis = normalised_dimension(axes[each], op.rank());
    const Expr front = pads[each];
    const Expr back = pads[axes.size() + each];
    const Expr kept = shape.at(axis) + minimum(front, 0) + minimum(back, 0);
    if (kept != shape[axis]) source = sliced(op.builder, source, {axis, maximum(-front, 0), kept});
    before[axis] = maximum(front, 0);
    shape[axis] = shape[axis] + front + back;
  }
  if (mode == "constant" || mode == "edge")
    return padded(op.builder, source, shape, before,
                  mode == "edge" ? PadMode::kReplicate : PadMode::kConstant, fill);
  // Unlike PyTorch's, these may go round more than once.
  return reindexed(op.builder, source, shape, [&](Index index) {
    for (size_t each = 0; each < index.size(); ++each) {
      const Expr extent = op.builder.shape(source)[each];
      if (extent == shape[each]) continue;
      const Expr period = maximum(mode == "wrap" ? extent : 2 * extent - 2, 1);
      const Expr place = (index[each] - before[each]) % period;
      index[each] = mode == "wrap" ? place : minimum(place, period - place);
    }
    return index;
  });
}

ValueId center_crop_pad(Operator& op) {
  const Integers axes = op.integers("axes", dimensions_between(0, op.rank()));
  const Shape wanted = shape_input(op, 1);
  Shape shape = op.shape();
  Index before(shape.size(), 0);
  for (size_t each = 0; each < axes.size(); ++each) {
    const int axis = normalised_dimension(axes[each], op.rank());
    const Expr growth = wanted.at(each) - shape.at(axis);
    before[axis] = maximum(growth, 0) / 2 - maximum(-growth, 0) / 2;
    shape[axis] = wanted[each];
  }
  return padded(op.builder, op.input(0), shape, before, PadMode::kConstant, integer(0, op.dtype()));
}

ValueId move_blocks(Operator& op, bool to_space) {
  const int64_t block = op.integer("blocksize");
  const bool depth_first = op.choice("mode", "DCR CRD") == "DCR";
  require(op.rank() == 4 && block > 0 && block < INT16_MAX, "it needs four dimensions and a positive block");
  const Shape from = op.shape();
  const Shape shape = to_space ? Shape{from[0], from[1] / (block * block), from[2] * block, from[3] * block}
                               : Shape{from[0], from[1] * (block * block), from[2] / block, from[3] / block};
  op.require_equal(element_count(from), element_count(shape));
  const Expr channels = to_space ? shape[1] : from[1];
  return reindexed(op.builder, op.input(0), shape, [&](const Index& at) -> Index {
    if (to_space) {
      const Expr cell = at[2] % block * block + at[3] % block;
      return {at[0], depth_first ? cell * channels + at[1] : at[1] * (block * block) + cell, at[2] / block,
              at[3] / block};
    }
    const Expr cell = depth_first ? at[1] / channels : at[1] % (block * block);
    return {at[0], depth_first ? at[1] % channels : at[1] / (block * block), at[2] * block + cell / block,
            at[3] * block + cell % block};
  });
}

ValueId eye_like(Operator& op) {
  const DType dtype = op.attribute("dtype") != nullptr ? required_dtype(op.integer("dtype")) : op.dtype();
  const int64_t diagonal = op.integer("k", 0);
  return op.builder.map(op.shape(), dtype,
                        [&](const Index& index) { return equal(index.at(1) - index[0], diagonal); });
}

ValueId triangle(Operator& op) {
  const bool is_upper = op.flag("upper", true);
  require(op.rank() >= 2, "it needs a matrix");
  const Expr diagonal = op.has(1) ? op.scalar(1) : integer(0, DType::kI64);
  return op.map([&](const Index& index) {
    const Expr offset = cast(index.back() - index.end()[-2], DType::kI64);
    return select(is_upper ? less_equal(diagonal, offset) : less_equal(offset, diagonal), op.at(0, index), 0);
  });
}

}  // namespace

void add_movement(Lowerings& table) {
  define(table, "Constant", constant_node);
  define(table, "ConstantOfShape", constant_of_shape);
  define(table, "Range", range);
  define(table, "EyeLike", eye_like);
  define(table, "Shape", shape_node);
  define(table, "Size",
         [](Operator& op) { return literal(op.builder, {}, DType::kI64, {element_count(op.shape())}); });
  define(table, "Reshape", reshape);
  define(table, "Flatten", flatten_node);
  define(table, "Squeeze", squeeze);
  define(table, "Unsqueeze", unsqueeze);
  define(table, "Transpose", transpose);
  define(table, "Concat", concat);
  table["Split"] = split_node;
  define(table, "Slice", slice);
  define(table, "Expand", [](Operator& op) {
    return reindexed(op.builder, op.input(0), op.broadcast(op.shape(), shape_input(op, 1)), std::identity());
  });
  define(table, "Tile", tile);
  define(table, "Pad", pad);
  define(table, "CenterCropPad", center_crop_pad);
  define(table, "DepthToSpace", [](Operator& op) { return move_blocks(op, true); });
  define(table, "SpaceToDepth", [](Operator& op) { return move_blocks(op, false); });
  define(table, "Trilu", triangle);
}

}  // namespace fusewright::onnx
