// The time loop of a recurrent layer, whose arrays ir/recurrence.h describes. A block takes kRows rows of one
// direction through every step, and sums kPanel units of each gate at a time.

template <class T, int kGates, int kStates, int kDirections, int kWidth, int kRows, int kPanel>
struct TimeLoop {
  static constexpr int kPadded = (kWidth + kPanel - 1) / kPanel * kPanel;
  typedef T Vector __attribute__((vector_size(kPanel * sizeof(T)), aligned(sizeof(T)), may_alias));

  static INLINE void multiply(T (&sums)[kRows][kGates][kPadded], const T (&hidden)[kRows][kPadded],
                              const T* weights) {
    for (int first = 0; first < kPadded; first += kPanel) {
      Vector totals[kRows][kGates] = {};
      for (int k = 0; k < kWidth; ++k, weights += kGates * kPanel) {
#pragma GCC unroll 4
        for (int gate = 0; gate < kGates; ++gate) {
          const Vector panel = *reinterpret_cast<const Vector*>(weights + gate * kPanel);
#pragma GCC unroll 8
          for (int row = 0; row < kRows; ++row) totals[row][gate] += panel * hidden[row][k];
        }
      }
#pragma GCC unroll 32
      for (int each = 0; each < kRows * kGates; ++each)
        *reinterpret_cast<Vector*>(&sums[each / kGates][each % kGates][first]) =
            totals[each / kGates][each % kGates];
    }
  }

  template <class Advance, class StoreStep, class StoreLast>
  static INLINE void run(i64 first_block, i64 end_block, i64 steps, i64 rows, const T* from_input,
                         const T* weights, const T* bias, const T* first_state, Advance advance,
                         StoreStep store_step, StoreLast store_last) {
    for (i64 block = first_block; block < end_block; ++block) {
      const i64 direction = block % kDirections, first_row = block / kDirections * kRows;
      const int own_rows = minimum<i64>(kRows, rows - first_row);
      alignas(64) T state[kStates][kRows][kPadded] = {}, sums[kRows][kGates][kPadded];
      const auto for_each_of_state = [&](auto visit) {
        for (int each = 0; each < kStates * own_rows; ++each) {
          const int which = each / own_rows, row = each % own_rows;
          const i64 first = ((which * kDirections + direction) * rows + first_row + row) * kWidth;
          for (int unit = 0; unit < kWidth; ++unit) visit(first + unit, state[which][row][unit]);
        }
      };
      for_each_of_state([&](i64 at, T& value) { value = first_state[at]; });
      for (i64 done = 0; done < steps; ++done) {
        multiply(sums, state[0], weights + direction * kPadded * kWidth * kGates);
        for (int row = 0; row < own_rows; ++row) {
          const i64 place =
              ((direction == 0 ? done : steps - 1 - done) * rows + first_row + row) * kDirections + direction;
#pragma GCC ivdep
          for (int unit = 0; unit < kWidth; ++unit) {
            T inputs[kGates], totals[kGates], own[kStates];
#pragma GCC unroll 4
            for (int gate = 0; gate < kGates; ++gate) {
              inputs[gate] = from_input[(place * kGates + gate) * kWidth + unit];
              totals[gate] = sums[row][gate][unit] + bias[(direction * kGates + gate) * kWidth + unit];
            }
            own[0] = state[0][row][unit];
            own[kStates - 1] = state[kStates - 1][row][unit];
            advance(inputs, totals, own);
            state[0][row][unit] = own[0];
            state[kStates - 1][row][unit] = own[kStates - 1];
            store_step(place * kWidth + unit, own[0]);
          }
        }
      }
      for_each_of_state(store_last);
    }
  }
};
