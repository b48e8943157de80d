#include "base/error.h"
#include "import/onnx/importer.h"
#include "ir/verifier.h"

// Any bytes give an input error, or else a valid graph.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace fusewright;
  try {
    verify(onnx::import_model(onnx::parse_model({data, size}, "/nonexistent/model.onnx"), {}).graph,
           "import");
  } catch (const Error& error) {
    if (error.fault() != Fault::kInput) throw;
  }
  return 0;
}
