// The tiled product with wgmma and the copy engine.

template <class T>
struct WarpgroupCores {
  static constexpr int kStagedBytes =
      T::kLeftIsStaged * T::kStagedLeftBytes + T::kRightIsStaged * T::kRightBytes;

  static INLINE Barrier& filled(int buffer) {
    return reinterpret_cast<Barrier*>(dynamic_shared_memory() + T::kBarriersOffset)[buffer];
  }
  static INLINE Barrier& emptied(int buffer) { return filled(T::kStages + buffer); }
  // The first thread that loads.
  static INLINE bool drives_copies() { return threadIdx.x == (T::kIsSpecialised ? T::kWarpgroups * 128 : 0); }

  // The other threads see the barriers after their next __syncthreads().
  static INLINE void start(int arrivals = 1) {
    if (!drives_copies()) return;
    unrolled<T::kStages>([&](int buffer) {
      filled(buffer).start(arrivals);
      emptied(buffer).start(4 * T::kWarpgroups);
    });
    publish_shared_memory();
  }

  // NVRTC 13 can take forever over a loop of wgmma whose length it knows. Without a loop around them, it
  // also drops some of those whose sums are drained.
  static INLINE int hidden(int stages) {
    if (T::kStages > 1 || T::kDrainsEachStage) pin(stages);
    return stages;
  }

  static INLINE void publish() { publish_shared_memory(); }

  static INLINE void expect_staged(int buffer) {
    if (drives_copies()) filled(buffer).arrive_expecting(kStagedBytes);
  }

  static INLINE void copy_staged(char* to, const void* from, int bytes, int buffer) {
    if (drives_copies()) copy_in_bulk(to, from, bytes, filled(buffer));
  }

  static INLINE void release(int buffer) {
    if (threadIdx.x % 32 == 0) emptied(buffer).arrive();
  }

  static INLINE void wait_for_staged(int buffer, int parity) {
    if (kStagedBytes > 0) filled(buffer).wait(parity);
  }

  static INLINE void pin_all(Sums<T>& sums) {
    unrolled<T::kRowTiles * T::kColumnTiles>([&](int tile) {
      unrolled<T::kColumns / 2>(
          [&](int each) { pin(sums[tile / T::kColumnTiles][tile % T::kColumnTiles][each]); });
    });
  }

  // Four steps whose left operand is in registers.
  template <class RightOf>
  static INLINE void multiply_batch(Sums<T>& sums, unsigned (*a)[T::kRowTiles][4], const char* buffer,
                                    RightOf right_of) {
    const u64 columns = described<T::kRightRowUnits>(buffer + T::kLeftBytes, 0, T::kRightPitch, 8);
    unrolled<16 * T::kRowTiles>([&](int each) { pin(a[each % 4][each / 16][each / 4 % 4]); });
    begin_multiplying();
    unrolled<4 * T::kRowTiles>([&](int each) {
      const int step = each / T::kRowTiles, tile = each % T::kRowTiles;
      multiply_from_registers<typename T::Element>(sums[tile][0], a[step][tile],
                                                   moved(columns, right_of(step)));
    });
    commit_multiplying();
  }

  // The tensor cores cut off digits as they add, so split and 8-bit products leave them after each stage.
  template <class Steps>
  static INLINE void multiply(Sums<T>& sums, const char* buffer, Steps steps) {
    const int first_tile = warp_number() / 4 * T::kRowTiles;
    const u64 columns = described<T::kRightRowUnits>(buffer + T::kLeftBytes, 0, T::kRightPitch, 8);
    const auto multiply_row_tile = [&](int tile, auto& into, bool adds) {
      const u64 rows =
          described<T::kLeftRowUnits>(buffer, T::first_row(first_tile + tile), 0, T::kBetweenEights);
      steps([&](int column_tile, int left, int between_halves, int right) {
        multiply_operands<typename T::Element>(into[column_tile], moved(rows, left + (between_halves << 16)),
                                               moved(columns, right), adds);
        adds = true;
      });
    };
    if constexpr (T::kDrainsEachStage) {
      unrolled<T::kRowTiles>([&](int tile) {
        float here[1][T::kColumns / 2];
        begin_multiplying();
        multiply_row_tile(tile, here, false);
        commit_multiplying();
        wait_for_multiplying<0>();
        unrolled<T::kColumns / 2>([&](int each) {
          pin(here[0][each]);
          sums[tile][0][each] += here[0][each];
          pin(sums[tile][0][each]);
        });
      });
    } else {
      pin_all(sums);
      begin_multiplying();
      unrolled<T::kRowTiles>([&](int tile) { multiply_row_tile(tile, sums[tile], true); });
      commit_multiplying();
    }
  }

  static INLINE void drain(Sums<T>& sums) {
    wait_for_multiplying<0>();
    pin_all(sums);
  }

  // Panels must start at multiples of 1024 bytes, as dynamic shared memory does where there is no other.
  template <int kRowUnits>
  static INLINE u64 described(const char* operand, int row, int between_halves, int between_eights) {
    return u64(kRowUnits > 1) << 62 |
           describe_operand(operand + 16 * kRowUnits * row, between_halves, kRowUnits * between_eights);
  }

  // No carry leaves the lower word, so the upper one stays a constant.
  static INLINE u64 moved(u64 operand, unsigned units) {
    return operand >> 32 << 32 | (unsigned(operand) + units);
  }
};

// Between them the blocks bring the weights into L2, even while earlier kernels still run.
INLINE void prefetch_share(const void* weights, int bytes, int blocks) {
  const int share = (bytes / 16 + blocks - 1) / blocks * 16;
  const int first = blockIdx.x * share;
  if (threadIdx.x == 0 && first < bytes)
    prefetch_in_bulk(static_cast<const char*>(weights) + first, minimum(share, bytes - first));
}

// A place in the ring of stages.
template <int kStages>
struct RingPlace {
  int buffer = 0;
  int parity = 0;

  INLINE void advance() {
    if (++buffer < kStages) return;
    buffer = 0;
    parity ^= 1;
  }
};

template <class T, class Stages, class Left, class Right>
INLINE void produce_stages(int tiles, int blocks, Stages stages_of, Left left, Right right) {
  using Cores = WarpgroupCores<T>;
  constexpr bool kFills = !T::kLeftIsStaged || !T::kRightIsStaged;
  if (!kFills && !Cores::drives_copies()) return;
  RingPlace<T::kStages> ring;
  for (int tile = blockIdx.x; tile < tiles; tile += blocks) {
    const int stages = stages_of(tile);
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage, ring.advance()) {
      Cores::emptied(ring.buffer).wait(ring.parity ^ 1);
      copy_staged_operands<T, Cores>(tile, stage, ring.buffer, left, right);
      if (!kFills) continue;
      const int thread = threadIdx.x - T::kWarpgroups * 128;
      copy_by_threads<T>(tile, stage, ring.buffer, thread, left, right);
      fill_computed_operands<T>(tile, stage, ring.buffer, thread, left, right, true, [] {});
      if constexpr (T::kOnlyCopies) {
        Cores::filled(ring.buffer).arrive_after_copies();
      } else {
        commit_copies();
        wait_for_copy_groups<0>();
        publish_shared_memory();
        Cores::filled(ring.buffer).arrive();
      }
    }
  }
  commit_copies();
  wait_for_copy_groups<0>();
}

template <class T, class Stages, class Steps, class Finish>
INLINE void consume_stages(int tiles, int blocks, Stages stages_of, Steps steps, Finish finish) {
  using Cores = WarpgroupCores<T>;
  RingPlace<T::kStages> ring;
  for (int tile = blockIdx.x; tile < tiles; tile += blocks) {
    const int stages = stages_of(tile);
    Sums<T> sums = {};
    int previous = 0;
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage, ring.advance()) {
      Cores::filled(ring.buffer).wait(ring.parity);
      if (T::kOnlyCopies && !(T::kLeftIsStaged && T::kRightIsStaged)) publish_shared_memory();
      multiply_stage<T, Cores>(sums, ring.buffer, steps);
      if constexpr (T::kDrainsEachStage) {
        Cores::release(ring.buffer);
      } else {
        wait_for_multiplying<1>();
        if (stage > 0) Cores::release(previous);
        previous = ring.buffer;
      }
    }
    if constexpr (!T::kDrainsEachStage) {
      Cores::drain(sums);
      if (stages > 0) Cores::release(previous);
    }
    finish(tile, sums);
  }
}

// A block stays for many tiles. Its last warpgroup only loads, and runs ahead of the others into the next
// tile.
template <class T, class Stages, class Left, class Right, class Steps, class Finish>
INLINE void multiply_specialised(int tiles, int blocks, Stages stages_of, Left left, Right right, Steps steps,
                                 Finish finish) {
  WarpgroupCores<T>::start((T::kLeftIsStaged || T::kRightIsStaged) +
                           (T::kLeftIsStaged && T::kRightIsStaged ? 0 : 128));
  __syncthreads();
  if (warp_number() >= 4 * T::kWarpgroups) {
    if constexpr (T::kLoaderRegisters > 0) keep_registers<T::kLoaderRegisters>();
    produce_stages<T>(tiles, blocks, stages_of, left, right);
  } else {
    if constexpr (T::kLoaderRegisters > 0) take_registers<T::kMultiplierRegisters>();
    consume_stages<T>(tiles, blocks, stages_of, steps, finish);
  }
}
