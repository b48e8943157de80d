#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "import/pt2/program.h"
#include "measure/host/python_host.h"

namespace fusewright {

struct TraceOptions {
  std::optional<std::string> mode;  // "eval" if not given.
  int64_t seed = 0;
  std::vector<std::string> dynamic;  // As --dynamic takes them.
};

// Where a GPU may round float32 factors to TF32. The defaults are PyTorch's.
struct Tf32Freedom {
  bool convolutions = true;
  bool matmuls = false;
};

// Writes a model file's .pt2 to `archive`.
void export_model(PythonHost& host, const Path& model, const Path& archive, const TraceOptions& options);

// A model file, a .pt2 from export_model, or a .pt2 made elsewhere.
class ModelSource {
 public:
  static constexpr int kDescriptionVersion = 1;

  // Refuses a damaged archive at once, before any Python has started.
  ModelSource(Path path, TraceOptions options);

  // What python/fusewright/_host/generating/subject.py takes to open the model.
  Json for_host() const;
  bool is_foreign() const { return program_ && !program_->description; }

  // The model in Core ATen. A foreign one's weights are also written to weights().
  const pt2::Program& trace(PythonHost& host);
  Path weights() const { return scratch_ / "weights.pt"; }

  // These hold after trace(). The sizes are those of --dynamic, with the example's value of each.
  Json free_sizes() const;
  std::vector<int64_t> example_sizes() const;
  Tf32Freedom tf32() const;  // As the model's own code set it.

 private:
  Json description() const;

  Path path_;
  TraceOptions options_;
  ScratchFolder scratch_;
  std::optional<pt2::Program> program_;
};

// The least memory that eager can run the program in, inputs and weights aside, if export_model found it.
std::optional<int64_t> eager_peak_bytes(const pt2::Program& program);

// Reads "batch=1..64@x:0,mask:0,length=1..512@x:1". Throws an input error that shows the form.
Json parse_free_sizes(const std::vector<std::string>& texts);

}  // namespace fusewright
