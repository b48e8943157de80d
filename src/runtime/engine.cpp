#include "runtime/engine.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "runtime/arena.h"
#include "runtime/manifest.h"

namespace fusewright {
namespace {

std::string names_in(const std::vector<Engine::Tensor>& tensors) {
  return join(tensors, ", ", [](const Engine::Tensor& tensor) { return "'" + *tensor.name + "'"; });
}

std::vector<int64_t> largest_shape(const std::vector<Size>& shape, const Plan& plan) {
  std::vector<int64_t> extents;
  for (const Size& extent : shape) extents.push_back(largest_value(extent, plan));
  return extents;
}

}  // namespace

std::unique_ptr<Engine> Engine::open(const Path& folder, int gpu) {
  if (!std::filesystem::exists(folder / kManifestFile)) {
    throw input_error("{} holds no engine. Unpack the .tgz, and give the folder that has {}.",
                      folder.string(), kManifestFile);
  }
  const Json manifest = parse_manifest(read_file(folder / kManifestFile), folder.string());
  check_engine_hardware(manifest, gpu);
  std::map<std::string, MappedFile> files;
  const auto checked = [&](const std::string& name) {
    const auto [entry, is_new] = files.try_emplace(name, folder / name);
    if (is_new) check_engine_file(manifest, name, checksum(entry->second.bytes()), folder.string());
    return entry->second.bytes();
  };
  EngineProgram program = engine_program_from_json(parse_json(checked(kProgramFile), kProgramFile));
  std::vector<std::string> binaries;
  for (const std::string& name : program.kernel_files) {
    const std::string_view binary = checked(name);
    binaries.push_back(program.plan.is_for_gpu() ? std::string(binary)
                                                 : std::filesystem::absolute(folder / name).string());
  }
  return std::make_unique<Engine>(std::move(program), binaries, checked(kWeightsFile), gpu);
}

Engine::Engine(EngineProgram program, const std::vector<std::string>& binaries, std::string_view weights,
               int gpu)
    : program_(std::move(program)),
      device_(program_.plan.is_for_gpu() ? gpu_device(gpu) : cpu_device()),
      input_shapes_(program_.inputs.size()) {
  const Plan& plan = program_.plan;
  const Arena arena = arena_for(plan);
  const Device::Memory shared = device_->allocate(arena.bytes);
  std::vector<Device::Memory> memory;
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    const int64_t bytes = largest_bytes(plan.buffers[buffer], plan);
    memory.push_back(arena.offsets.contains(buffer)
                         ? Device::Memory(shared, static_cast<char*>(shared.get()) + arena.offsets.at(buffer))
                         : device_->allocate(bytes));
    const int64_t offset = program_.weight_offsets.at(buffer);
    if (offset < 0) continue;
    FUSEWRIGHT_CHECK(offset + bytes <= std::ssize(weights), "a weight lies outside the weights file");
    device_->copy(memory.back().get(), weights.data() + offset, bytes);
  }
  executor_.emplace(*device_, plan, binaries, std::move(memory), std::vector<int64_t>(plan.symbols.size()));
  executor_->prepare();
  device_->synchronize();

  std::set<int> needed(program_.inputs.begin(), program_.inputs.end());
  for (const PlanOutput& output : plan.outputs) needed.insert(output.buffer);
  for (const Step& step : plan.run) needed.insert(step.buffers.begin(), step.buffers.end());
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    if (!needed.contains(buffer)) executor_->release(buffer);
  }
  for (const EngineCount& count : program_.counts) {
    const auto writer = std::ranges::find_if(
        plan.run, [&](const Step& step) { return std::ranges::count(step.buffers, count.buffer) > 0; });
    FUSEWRIGHT_CHECK(writer != plan.run.end(), "no step counts {}", plan.symbols[count.symbol].name);
    counts_after_step_.emplace(writer - plan.run.begin(), &count);
  }
  const std::span steps = executor_->plan().run;
  for (size_t first = 0, step = 0; step < steps.size(); ++step) {
    if (step + 1 < steps.size() && !counts_after_step_.contains(step)) continue;
    stretches_.emplace_back(*device_, *executor_, steps.subspan(first, step + 1 - first));
    first = step + 1;
  }
}

std::string Engine::expected_shape(const Buffer& input) const {
  return join(input.shape, ", ", [&](const Size& extent) {
    if (extent.kind == Size::Kind::kConstant) return std::to_string(extent.value);
    const PlanSymbol& symbol = program_.plan.symbols[extent.value];
    return fmt::format("{}={}..{}", symbol.name, symbol.low, symbol.high);
  });
}

void Engine::set_input(const std::string& name, DType dtype, std::span<const int64_t> shape,
                       const void* data) {
  const Plan& plan = program_.plan;
  const auto found =
      std::ranges::find(program_.inputs, name, [&](int buffer) { return plan.buffers[buffer].name; });
  if (found == program_.inputs.end())
    throw input_error("there is no input '{}'. The inputs are {}.", name, names_in(inputs()));
  auto& known_shape = input_shapes_[found - program_.inputs.begin()];
  known_shape.reset();  // A run after a refusal must not use the value before it.
  const Buffer& input = plan.buffers[*found];
  if (dtype != input.dtype)
    throw input_error("the input '{}' is {}, but must be {}", name, name_of(dtype), name_of(input.dtype));
  const auto fits = [&](int64_t extent, const Size& size) {
    if (size.kind == Size::Kind::kConstant) return extent == size.value;
    return extent >= plan.symbols[size.value].low && extent <= plan.symbols[size.value].high;
  };
  if (!std::ranges::equal(shape, input.shape, fits)) {
    throw input_error(
        "the input '{}' has the shape [{}], but must have [{}]. For other sizes, compile with --dynamic or "
        "--max-voxels.",
        name, join(shape, ", "), expected_shape(input));
  }
  const Tensor given{&name, dtype, {shape.begin(), shape.end()}, data};
  if (given.bytes() > 0 && data == nullptr) throw input_error("the input '{}' is a null pointer", name);
  if (given.bytes() > 0) device_->copy_in_order(executor_->data(*found), data, given.bytes());
  known_shape = given.shape;
}

void Engine::bind_symbols() {
  const Plan& plan = program_.plan;
  std::vector<int64_t>& symbols = executor_->symbols();
  std::vector<const Buffer*> bound_by(symbols.size());
  for (size_t each = 0; each < program_.inputs.size(); ++each) {
    const Buffer& input = plan.buffers[program_.inputs[each]];
    if (!input_shapes_[each]) throw input_error("the input '{}' has not been given", input.name);
    for (size_t dimension = 0; dimension < input.shape.size(); ++dimension) {
      if (input.shape[dimension].kind != Size::Kind::kSymbol) continue;
      const int64_t symbol = input.shape[dimension].value;
      const int64_t extent = (*input_shapes_[each])[dimension];
      if (bound_by[symbol] != nullptr && symbols[symbol] != extent) {
        throw input_error("the size '{}' is {} in the input '{}', but {} in '{}'", plan.symbols[symbol].name,
                          symbols[symbol], bound_by[symbol]->name, extent, input.name);
      }
      symbols[symbol] = extent;
      bound_by[symbol] = &input;
    }
  }
}

void Engine::read_count(const EngineCount& count) {
  int64_t value = 0;
  device_->copy_in_order(&value, executor_->data(count.buffer), sizeof value);
  device_->wait();
  const int64_t bound = program_.plan.symbols[count.symbol].high;
  if (value < 0 || value > bound)
    throw input_error("{}: {}, and the engine has room for {}", count.overflow, value, bound);
  executor_->symbols()[count.symbol] = value;
}

void Engine::read_counts_after(size_t step) {
  for (auto [entry, end] = counts_after_step_.equal_range(step); entry != end; ++entry)
    read_count(*entry->second);
}

void Engine::read_checks() {
  std::string passed(program_.checks.size(), '\0');
  if (!passed.empty())
    device_->copy_in_order(passed.data(), executor_->data(program_.checks_buffer), passed.size());
  device_->wait();
  if (const size_t failed = passed.find('\0'); failed != std::string::npos)
    throw input_error("{}", program_.checks[failed]);
}

void Engine::run(std::vector<double>* step_seconds) {
  using Clock = std::chrono::steady_clock;
  has_results_ = false;
  bind_symbols();
  // The last run's counts would make equal launches look different.
  for (const EngineCount& count : program_.counts) executor_->symbols()[count.symbol] = 0;
  if (step_seconds == nullptr) {
    size_t done = 0;
    for (Replay& stretch : stretches_) {
      stretch.run();
      done += stretch.size();
      read_counts_after(done - 1);
    }
  }
  for (size_t step = 0; step_seconds != nullptr && step < program_.plan.run.size(); ++step) {
    const Clock::time_point start = Clock::now();
    executor_->run_step(program_.plan.run[step]);
    read_counts_after(step);
    device_->wait();
    step_seconds->push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  read_checks();
  has_results_ = true;
}

Engine::Tensor Engine::output(const std::string& name) const {
  const auto found = std::ranges::find(program_.outputs, name, &EngineOutput::name);
  if (found == program_.outputs.end())
    throw input_error("there is no output '{}'. The outputs are {}.", name, names_in(outputs()));
  if (!has_results_) throw input_error("there are no outputs until a run has succeeded");
  const PlanOutput& planned = program_.plan.outputs[found->output];
  Tensor tensor{
      &found->name, program_.plan.buffers[planned.buffer].dtype, {}, executor_->data(planned.buffer)};
  for (const Size& extent : planned.shape) tensor.shape.push_back(extent.evaluate(executor_->symbols()));
  return tensor;
}

void Engine::copy_out(const Tensor& output, void* to) {
  if (output.bytes() > 0) device_->copy_in_order(to, output.data, output.bytes());
  device_->wait();
}

Arrays Engine::run(const Arrays& inputs) {
  std::ranges::fill(input_shapes_, std::nullopt);
  for (const auto& [name, array] : inputs) set_input(name, array.dtype, array.shape, array.bytes.data());
  run();
  Arrays results;
  for (const EngineOutput& each : program_.outputs) {
    const Tensor tensor = output(each.name);
    Array& array = results[each.name] = {tensor.dtype, tensor.shape, std::string(tensor.bytes(), '\0')};
    copy_out(tensor, array.bytes.data());
  }
  return results;
}

std::vector<Engine::Tensor> Engine::inputs() const {
  std::vector<Tensor> tensors;
  for (const int buffer : program_.inputs) {
    const Buffer& input = program_.plan.buffers[buffer];
    tensors.push_back({&input.name, input.dtype, largest_shape(input.shape, program_.plan), nullptr});
  }
  return tensors;
}

std::vector<Engine::Tensor> Engine::outputs() const {
  std::vector<Tensor> tensors;
  for (const EngineOutput& output : program_.outputs) {
    const PlanOutput& planned = program_.plan.outputs[output.output];
    tensors.push_back({&output.name, program_.plan.buffers[planned.buffer].dtype,
                       largest_shape(planned.shape, program_.plan), nullptr});
  }
  return tensors;
}

}  // namespace fusewright
