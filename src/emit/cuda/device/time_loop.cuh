// The time loop of a recurrent layer, whose arrays ir/recurrence.h describes. A cluster takes kRows rows
// through every step. Each of its blocks makes a share of the units, and posts their hidden values to all the
// others.

template <class T, int kGates, int kStates, int kDirections, int kWidth, int kRows, int kCluster,
          int kThreads, int kParts, bool kResident>
struct TimeLoop {
  static constexpr int kUnits = (kWidth + kCluster - 1) / kCluster;
  static constexpr int kUnitsAtOnce = kThreads / kParts;
  static constexpr int kPasses = (kUnits + kUnitsAtOnce - 1) / kUnitsAtOnce;
  static constexpr int kChunks = (kWidth + 4 * kParts - 1) / (4 * kParts);
  static constexpr int kPadded = 4 * kParts * kChunks;
  static constexpr int kCopies = kParts / kRows;  // Threads that end up with the same unit and row.
  static constexpr int kBusyBlocks = (kWidth + kUnits - 1) / kUnits;

  using Hidden = T[kRows][kPadded];
  using Chunk = T[4][kGates];

  static INLINE void load_chunk(Chunk& chunk, const T* weights, int unit, int first) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate)
        chunk[k][gate] =
            unit < kWidth && first + k < kWidth ? weights[(unit * kWidth + first + k) * kGates + gate] : 0;
    }
  }

  static INLINE void add_chunk(T (&sums)[kRows][kGates], const Chunk& chunk, const Hidden& hidden,
                               int first) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Lanes<T, 4> values = load_lanes<4>(&hidden[row][first]);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate) sums[row][gate] += values[k] * chunk[k][gate];
      }
    }
  }

  // Leaves in sums[0] the totals of row `part / kCopies`. At first, each exchange also halves the rows.
  static INLINE void add_across_parts(T (&sums)[kRows][kGates], int part) {
#pragma unroll
    for (int distance = kParts / 2; distance > 0; distance /= 2) {
      const int half = distance / kCopies;
      const bool is_upper = part & distance;
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate) {
          if (row > 0 && row >= half) continue;
          const T lower = sums[row][gate], upper = sums[(row + half) % kRows][gate];
          sums[row][gate] = (is_upper ? upper : lower) + exchanged(is_upper ? lower : upper, distance);
        }
      }
    }
  }

  template <class Advance, class StoreStep, class StoreLast>
  static INLINE void run(int steps, int rows, const T* from_input, const T* weights, const T* bias,
                         const T* first_state, Advance advance, StoreStep store_step, StoreLast store_last) {
    // Both are kept for two steps. A block cannot be two steps ahead of another, whose values it needs.
    Hidden* hidden = reinterpret_cast<Hidden*>(dynamic_shared_memory());
    __shared__ Mailbox mailboxes[2];

    const int rank = blockIdx.x % kCluster, direction = blockIdx.x / kCluster % kDirections;
    const int first_row = blockIdx.x / kCluster / kDirections * kRows;
    const int part = threadIdx.x % kParts, own_row = part / kCopies, copy = part % kCopies;
    const int row = minimum(first_row + own_row, rows - 1);
    weights += direction * kWidth * kWidth * kGates;
    const auto place_of = [&](int pass) { return pass * kUnitsAtOnce + int(threadIdx.x) / kParts; };
    const auto unit_of = [&](int pass) { return minimum(rank * kUnits + place_of(pass), kWidth - 1); };
    const auto is_own = [&](int pass) { return place_of(pass) < minimum(kUnits, kWidth - rank * kUnits); };
    const auto is_stored = [&](int pass) { return copy == 0 && first_row + own_row < rows && is_own(pass); };
    const auto in_state = [&](int which, int of_row, int unit) {
      return (i64(which * kDirections + direction) * rows + of_row) * kWidth + unit;
    };
    const auto in_sequence = [&](int done) {
      return (i64(direction == 0 ? done : steps - 1 - done) * rows + row) * kDirections + direction;
    };
    const auto load_gates = [&](T(&gates)[kGates], const T* first, int unit) {
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) gates[gate] = first[gate * kWidth + unit];
    };

    for (int each = threadIdx.x; each < kRows * kPadded; each += kThreads) {
      const int of_row = each / kPadded, unit = each % kPadded;
      hidden[0][of_row][unit] =
          unit < kWidth ? first_state[in_state(0, minimum(first_row + of_row, rows - 1), unit)] : 0;
      hidden[1][of_row][unit] = 0;
    }
    T state[kPasses][kStates], inputs[kGates], biases[kGates];
    for (int pass = 0; pass < kPasses; ++pass) {
      for (int which = 0; which < kStates; ++which)
        state[pass][which] = first_state[in_state(which, row, unit_of(pass))];
    }
    Chunk held[kResident ? kChunks : 1];
    if constexpr (kResident) {
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk)
        load_chunk(held[chunk], weights, unit_of(0), 4 * (chunk * kParts + part));
      load_gates(biases, bias + direction * kGates * kWidth, unit_of(0));
      load_gates(inputs, from_input + in_sequence(0) * kGates * kWidth, unit_of(0));
    }
    if constexpr (kCluster > 1) {
      if (threadIdx.x < 2) mailboxes[threadIdx.x].open();
      wait_for_cluster();
    }

    for (int done = 0; done < steps && rank < kBusyBlocks; ++done) {
      __syncthreads();
      const int now = done & 1;
      const bool is_last = done + 1 == steps;
      if (kCluster > 1 && !is_last && threadIdx.x == 0) mailboxes[now].expect(kRows * kWidth * sizeof(T));
      for (int pass = 0; pass < kPasses; ++pass) {
        const int unit = unit_of(pass);
        T sums[kRows][kGates] = {};
        if constexpr (kResident) {
#pragma unroll
          for (int chunk = 0; chunk < kChunks; ++chunk)
            add_chunk(sums, held[chunk], hidden[now], 4 * (chunk * kParts + part));
        } else {
          load_gates(biases, bias + direction * kGates * kWidth, unit);
          load_gates(inputs, from_input + in_sequence(done) * kGates * kWidth, unit);
#pragma unroll 2
          for (int first = 4 * part; first < kWidth; first += 4 * kParts) {
            load_chunk(held[0], weights, unit, first);
            add_chunk(sums, held[0], hidden[now], first);
          }
        }
        add_across_parts(sums, part);
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate) sums[0][gate] += biases[gate];
        advance(inputs, sums[0], state[pass]);

        if constexpr (kCluster > 1) {
          for (int to = copy; to < kBusyBlocks && is_own(pass) && !is_last; to += kCopies)
            mailboxes[now].post(&hidden[now ^ 1][own_row][unit], to, state[pass][0]);
        } else if (copy == 0 && is_own(pass)) {
          hidden[now ^ 1][own_row][unit] = state[pass][0];
        }
        if (kResident && !is_last)
          load_gates(inputs, from_input + in_sequence(done + 1) * kGates * kWidth, unit);
        if (is_stored(pass)) store_step(in_sequence(done) * kWidth + unit, state[pass][0]);
      }
      if (kCluster > 1 && !is_last) mailboxes[now].wait_for(done / 2);
    }
    if constexpr (kCluster > 1) wait_for_cluster();  // No block leaves while another may post to it.
    for (int pass = 0; pass < kPasses; ++pass) {
      for (int which = 0; which < kStates && is_stored(pass); ++which)
        store_last(in_state(which, row, unit_of(pass)), state[pass][which]);
    }
  }
};
