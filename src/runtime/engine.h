#pragma once

#include <memory>
#include <optional>
#include <span>

#include "base/array.h"
#include "base/files.h"
#include "plan/engine_program.h"
#include "runtime/executor.h"
#include "runtime/replay.h"

namespace fusewright {

// A compiled model, ready to run. It owns memory for the largest sizes, and serves one thread at a time.
// Whatever it throws leaves it usable.
class Engine {
 public:
  struct Tensor {
    const std::string* name;
    DType dtype;
    std::vector<int64_t> shape;
    const void* data;  // On the engine's device.

    int64_t bytes() const { return checked_count(shape) * size_of(dtype); }
  };

  // Opens an unpacked archive, once its version, checksums and hardware have been checked.
  static std::unique_ptr<Engine> open(const Path& folder, int gpu);

  // `binaries` are as Executor takes them, and `weights` is what the program's offsets point into.
  Engine(EngineProgram program, const std::vector<std::string>& binaries, std::string_view weights, int gpu);

  // The calls that follow are ordered on this CUDA stream.
  void use_stream(void* stream) { device_->use_stream(stream); }

  // Copies from host or device memory. An input keeps its value until it is set again.
  void set_input(const std::string& name, DType dtype, std::span<const int64_t> shape, const void* data);
  // Returns once the outputs are complete. With `step_seconds`, also waits for and times each step.
  void run(std::vector<double>* step_seconds = nullptr);
  // Of the last run, with its true shape.
  Tensor output(const std::string& name) const;
  void copy_out(const Tensor& output, void* to);

  // Sets every input, runs, and fetches every output.
  Arrays run(const Arrays& inputs);

  // With the largest shape that each may have.
  std::vector<Tensor> inputs() const;
  std::vector<Tensor> outputs() const;
  const EngineProgram& program() const { return program_; }

 private:
  void bind_symbols();
  void read_count(const EngineCount& count);
  void read_counts_after(size_t step);
  void read_checks();
  std::string expected_shape(const Buffer& input) const;

  EngineProgram program_;
  std::unique_ptr<Device> device_;
  std::optional<Executor> executor_;
  std::vector<std::optional<std::vector<int64_t>>> input_shapes_;
  std::multimap<size_t, const EngineCount*> counts_after_step_;
  std::vector<Replay> stretches_;  // Of the steps between the counts.
  bool has_results_ = false;
};

}  // namespace fusewright
