// Stands in for emit/cuda/device/mailbox.cuh. The blocks of a cluster are real threads.

struct Mailbox {
  int arrived_bytes;
  int expected_bytes;
  int deliveries;

  void open() { *this = {}; }

  void expect(int bytes) {
    expected_bytes += bytes;
    ++deliveries;
  }

  template <class T>
  void post(T* place, int block, T value) {
    char* const memory = *in_block(&shim::block.shared, block);
    *reinterpret_cast<T*>(memory + (reinterpret_cast<char*>(place) - shim::block.shared)) = value;
    __atomic_fetch_add(&in_block(this, block)->arrived_bytes, sizeof(T), __ATOMIC_RELEASE);
  }

  void wait_for(int delivery) const {
    while (deliveries <= delivery || __atomic_load_n(&arrived_bytes, __ATOMIC_ACQUIRE) < expected_bytes) {
      ++shim::block.progress;
      if (threadIdx.x % 32 == 0) sched_yield();
      shim::yield();
    }
  }
};
