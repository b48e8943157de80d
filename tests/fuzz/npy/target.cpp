#include "base/error.h"
#include "import/npz/npz.h"

// Whatever is read must survive being written and read again.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace fusewright;
  Array array;
  try {
    array = parse_npy({data, size}, "the input");
  } catch (const Error&) {
    return 0;
  }
  const Array again = parse_npy(npy_bytes(array), "the copy");
  FUSEWRIGHT_CHECK(again.dtype == array.dtype && again.shape == array.shape && again.bytes == array.bytes,
                   "an array changed");
  return 0;
}
