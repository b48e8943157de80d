#include "import/ops/windows.h"

#include "ir/interval.h"

namespace fusewright {
namespace {

// The input element under one position of a window.
struct Tap {
  Index index;
  Expr inside = boolean(true);
};

Shape window_shape(const Window& window) { return {window.size.begin(), window.size.end()}; }

template <class T>
std::vector<T> last(const std::vector<T>& items, size_t count) {
  return {items.end() - static_cast<int64_t>(count), items.end()};
}

Tap tap_of(const Window& window, const Shape& input_shape, const Index& output, const Index& step) {
  Tap tap{output};
  const size_t first = output.size() - window.size.size();
  const Index offsets = last(step, window.size.size());
  for (size_t each = 0; each < offsets.size(); ++each) {
    Expr& place = tap.index[first + each];
    place = place * window.stride[each] + offsets[each] * window.dilation[each] - window.padding[each];
    tap.inside = tap.inside & in_range(place, input_shape[first + each]);
  }
  return tap;
}

ValueId positions_of_maxima(Builder& builder, ValueId input, const Shape& shape, const Shape& steps,
                            const std::function<Tap(const Index& output, const Index& step)>& tap_at) {
  const Monoid max = arg_monoid(Op::kMax, builder.dtype(input), DType::kI64);
  return builder.reduce(shape, steps, max, [&](const Index& output, const Index& step) {
    const Tap tap = tap_at(output, step);
    const Expr position = flatten(last(tap.index, step.size()), last(builder.shape(input), step.size()));
    return std::vector{select(tap.inside, builder.at(input, tap.index), max.identity[0]),
                       select(tap.inside, cast(position, DType::kI64), max.identity[1])};
  })[1];
}

// Windows that together cover the last dimensions, and may differ in length.
class AdaptiveWindows {
 public:
  AdaptiveWindows(Shape from, Shape to, int spatial)
      : from_(std::move(from)), to_(std::move(to)), first_(to_.size() - spatial) {}

  Shape longest() const {
    Shape steps;
    for (size_t dimension = first_; dimension < to_.size(); ++dimension) {
      Expr& most = steps.emplace_back(0);
      for (int64_t place = 0; place < known_size(to_[dimension]); ++place)
        most = maximum(most, length(dimension, place));
    }
    return steps;
  }

  Tap tap(const Index& output, const Index& step) const {
    Tap found{output};
    for (size_t dimension = first_; dimension < to_.size(); ++dimension) {
      found.index[dimension] = start(dimension, output[dimension]) + step[dimension - first_];
      found.inside = found.inside & less(step[dimension - first_], length(dimension, output[dimension]));
    }
    return found;
  }

  Expr count(const Index& output) const {
    Expr product = 1;
    for (size_t dimension = first_; dimension < to_.size(); ++dimension)
      product = product * length(dimension, output[dimension]);
    return product;
  }

 private:
  Expr start(size_t dimension, Expr place) const { return place * from_[dimension] / to_[dimension]; }
  Expr length(size_t dimension, Expr place) const {
    return ceil_div((place + 1) * from_[dimension], to_[dimension]) - start(dimension, place);
  }

  Shape from_;
  Shape to_;
  size_t first_;
};

}  // namespace

ValueId convolution(Builder& builder, ValueId input, ValueId weight, const Shape& shape, const Window& window,
                    int64_t groups) {
  const Shape filter = builder.shape(weight);
  const Monoid sum = simple_monoid(Op::kAdd, builder.dtype(input));
  return builder.reduce(shape, last(filter, filter.size() - 1), sum,
                        [&](const Index& output, const Index& step) {
                          Tap tap = tap_of(window, builder.shape(input), output, step);
                          tap.index[1] = output[1] / (shape[1] / groups) * filter[1] + step[0];
                          return std::vector{select(tap.inside, builder.at(input, tap.index), 0) *
                                             builder.at(weight, concatenated({output[1]}, step))};
                        })[0];
}

ValueId transposed_convolution(Builder& builder, ValueId input, ValueId weight, const Shape& shape,
                               const Window& window, int64_t groups) {
  const Shape filter = builder.shape(weight);
  // Without dilation only every stride-th tap reaches an output, so only those are visited.
  const auto skips = [&](size_t each) { return window.dilation[each] == 1 ? window.stride[each] : 1; };
  Shape steps = {filter[0] / groups};
  for (size_t each = 0; each < window.size.size(); ++each)
    steps.emplace_back(ceil_divide(window.size[each], skips(each)));
  const Monoid sum = simple_monoid(Op::kAdd, builder.dtype(input));
  return builder.reduce(shape, steps, sum, [&](const Index& output, const Index& step) {
    const Expr channel = output[1] / filter[1] * steps[0] + step[0];
    Tap tap{{output[0], channel}};
    Index in_filter = {channel, output[1] % filter[1]};
    for (size_t each = 0; each < window.size.size(); ++each) {
      const Expr shifted = output[2 + each] + window.padding[each];
      const Expr offset = shifted % skips(each) + step[1 + each] * skips(each);
      const Expr reach =
          shifted / skips(each) * skips(each) - step[1 + each] * skips(each) * window.dilation[each];
      tap.index.push_back(reach / window.stride[each]);
      tap.inside = tap.inside & less(offset, window.size[each]) & equal(reach % window.stride[each], 0) &
                   in_range(tap.index.back(), builder.shape(input)[2 + each]);
      in_filter.push_back(offset);
    }
    return std::vector{select(tap.inside, builder.at(input, tap.index) * builder.at(weight, in_filter), 0)};
  })[0];
}

ValueId max_pool(Builder& builder, ValueId input, const Shape& shape, const Window& window) {
  const Monoid max = simple_monoid(Op::kMax, builder.dtype(input));
  return builder.reduce(shape, window_shape(window), max, [&](const Index& output, const Index& step) {
    const Tap tap = tap_of(window, builder.shape(input), output, step);
    return std::vector{select(tap.inside, builder.at(input, tap.index), max.identity[0])};
  })[0];
}

ValueId max_pool_positions(Builder& builder, ValueId input, const Shape& shape, const Window& window) {
  return positions_of_maxima(builder, input, shape, window_shape(window),
                             std::bind_front(tap_of, window, builder.shape(input)));
}

ValueId average_pool(Builder& builder, ValueId input, const Shape& shape, const Window& window,
                     bool counts_padding, std::optional<int64_t> divisor) {
  const DType dtype = builder.dtype(input);
  const Monoid sum = simple_monoid(Op::kAdd, dtype);
  const ValueId total =
      builder.reduce(shape, window_shape(window), sum, [&](const Index& output, const Index& step) {
        const Tap tap = tap_of(window, builder.shape(input), output, step);
        return std::vector{select(tap.inside, builder.at(input, tap.index), 0)};
      })[0];
  return builder.map(shape, dtype, [&](const Index& output) {
    Expr count = 1;
    for (size_t each = 0, dimension = shape.size() - window.size.size(); each < window.size.size();
         ++each, ++dimension) {
      const int64_t margin = counts_padding ? window.padding[each] : 0;
      const Expr start = output[dimension] * window.stride[each] - window.padding[each];
      count = count * (minimum(start + window.size[each], builder.shape(input)[dimension] + margin) -
                       maximum(start, -margin));
    }
    return binary(Op::kDiv, builder.at(total, output), promote(divisor ? *divisor : count, dtype));
  });
}

ValueId adaptive_pool(Builder& builder, ValueId input, const Shape& shape, int spatial, Op op) {
  const AdaptiveWindows windows(builder.shape(input), shape, spatial);
  const Monoid monoid = simple_monoid(op, builder.dtype(input));
  const ValueId total =
      builder.reduce(shape, windows.longest(), monoid, [&](const Index& output, const Index& step) {
        const Tap tap = windows.tap(output, step);
        return std::vector{select(tap.inside, builder.at(input, tap.index), monoid.identity[0])};
      })[0];
  return builder.map(shape, builder.dtype(input), [&](const Index& output) {
    return builder.at(total, output) /
           promote(op == Op::kAdd ? windows.count(output) : 1, builder.dtype(input));
  });
}

ValueId adaptive_max_pool_positions(Builder& builder, ValueId input, const Shape& shape, int spatial) {
  const AdaptiveWindows windows(builder.shape(input), shape, spatial);
  return positions_of_maxima(builder, input, shape, windows.longest(),
                             std::bind_front(&AdaptiveWindows::tap, &windows));
}

}  // namespace fusewright
