// Stores into another block of the cluster, which that block can wait for without a fence. They need sm_90.
// The tests replace this file with twins that run on the host.

// Lies in shared memory, and counts the bytes that arrive for each delivery in turn.
struct Mailbox {
  u64 barrier;

  static INLINE u32 address_of(const void* place) { return u32(__cvta_generic_to_shared(place)); }

  // The other blocks may post after the next wait_for_cluster().
  INLINE void open() {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(address_of(this))
        : "memory");
  }

  // One thread says this of each delivery, before or after its bytes come.
  INLINE void expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_of(this)), "r"(bytes)
                 : "memory");
  }

  // Sets `place` of the dynamic shared memory in `block`, and counts that in its copy of this mailbox.
  template <class T>
  INLINE void post(T* place, int block, T value) {
#define POST(bits, kind)                                                                                \
  asm volatile(                                                                                         \
      "{ .reg .b32 to, box; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 box, %1, %2;" \
      "  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b" #bits                            \
      " [to], %3, [box]; }" ::"r"(address_of(place)),                                                   \
      "r"(address_of(this)), "r"(block), kind(bit_cast<u##bits>(value))                                 \
      : "memory")
    if constexpr (sizeof(T) == 4) POST(32, "r");
    if constexpr (sizeof(T) == 8) POST(64, "l");
#undef POST
  }

  INLINE void wait_for(int delivery) {
    asm volatile(
        "{ .reg .pred whole; again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 whole, [%0], %1;"
        "  @!whole bra again; }" ::"r"(address_of(this)),
        "r"(delivery & 1)
        : "memory");
  }
};
