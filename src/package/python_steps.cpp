#include "package/python_steps.h"

#include <zlib.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "driver/hardware.h"
#include "import/ops/random.h"
#include "package/launch_sequences.h"
#include "package/python_syntax.h"
#include "toolchain/host_compiler.h"

namespace fusewright {
namespace {

using namespace python;  // NOLINT(google-build-using-namespace)

std::string compressed_in_hex(const std::string& data) {
  uLongf size = ::compressBound(data.size());
  std::vector<unsigned char> packed(size);
  FUSEWRIGHT_CHECK(
      ::compress(packed.data(), &size, reinterpret_cast<const Bytef*>(data.data()), data.size()) == Z_OK,
      "zlib failed");
  packed.resize(size);
  return join(packed, "", [](unsigned char byte) { return fmt::format("{:02x}", byte); });
}

class ProgramWriter {
 public:
  ProgramWriter(const Plan& plan, const std::vector<PlanCase>& cases)
      : plan_(plan), cases_(cases), all_runs_(plan.run) {
    for (const Kernel& kernel : plan.kernels) names_.make(kernel.name);
    for (const PlanCase& each : cases) {
      case_names_.push_back(names_.make("run_small"));
      all_runs_.insert(all_runs_.end(), each.run.begin(), each.run.end());
    }
    for (const PlanSymbol& symbol : plan.symbols) symbols_.push_back(names_.make(symbol.name));
    for (const Buffer& buffer : plan.buffers) buffers_.push_back(names_.make(buffer.name));
  }

  std::string write(const ProgramFacts& facts) {
    using enum BufferRole;
    std::vector<std::string> result_specs;
    for (const PlanOutput& output : plan_.outputs) {
      result_specs.push_back(spec_text({.name = plan_.buffers[output.buffer].name,
                                        .dtype = plan_.buffers[output.buffer].dtype,
                                        .shape = output.shape}));
    }
    const std::vector<BufferRole> prepare_roles = {kWeight, kConstant, kPrepared};
    std::string text =
        heading_text("prepare", "Runs when the weights change.", parameters_for({}, prepare_roles)) +
        steps_text(prepare_roles, plan_.prepare, {}) + "\n\n" + run_functions_text();

    const auto field = [](const std::string& name, const std::vector<std::string>& items) {
      return bracketed(name + "[", items, "]", 4);
    };
    const std::string of_sizes = symbols_.empty() ? "=lambda: " : "=lambda " + join(symbols_, ", ") + ": ";
    const auto mode_text = [](const auto& entry) {
      return string_literal(entry.first) + (entry.second ? ": True" : ": False");
    };
    const auto constant_text = [&](const Buffer& buffer) {
      return fmt::format("({}, \"{}\")", spec_text(buffer), compressed_in_hex(buffer.data));
    };
    const auto spec = std::bind_front(&ProgramWriter::spec_text, this);
    const std::vector<std::string> fields = {
        "name=" + string_literal(facts.name),
        plan_.is_triton() ? R"(device_type="cpu" if IS_INTERPRETED else "cuda")"
                          : fmt::format("device_type=\"{}\"", plan_.is_for_gpu() ? "cuda" : "cpu"),
        "load_kernels=lambda device: " + loader_text(),
        "training={" + join(facts.training, ", ", mode_text) + "}",
        field("sizes=", free_sizes()),
        field("inputs" + of_sizes, for_role(kInput, spec)),
        field("outputs" + of_sizes, result_specs),
        field("overwritten=", overwritten_inputs()),
        field("weights=", for_role(kWeight, spec)),
        field("only_prepared=", weights_unread_by_run()),
        field("constants=", for_role(kConstant, constant_text)),
        field("prepared=", for_role(kPrepared, spec)),
        "prepare=prepare",
        "run=run"};
    return sequences_text_ + text + bracketed("PROGRAM = Program(", fields, ")", 0) + "\n";
  }

 private:
  std::string run_functions_text() {
    using enum BufferRole;
    const std::vector<BufferRole> roles = {kInput, kWeight, kConstant, kPrepared};
    const std::vector<std::string> parameters = parameters_for(symbols_, roles);
    std::string text;
    std::string dispatch;
    for (size_t each = 0; each < cases_.size(); ++each) {
      std::vector<std::string> conditions;
      for (size_t symbol = 0; symbol < symbols_.size(); ++symbol) {
        if (cases_[each].limits[symbol] < plan_.symbols[symbol].high)
          conditions.push_back(fmt::format("{} <= {}", symbols_[symbol], cases_[each].limits[symbol]));
      }
      const std::string condition = join(conditions, " and ");
      text += heading_text(case_names_[each], "Runs when " + condition + ".", parameters) +
              steps_text(roles, cases_[each].run, cases_[each].outputs) + return_text(cases_[each].outputs);
      dispatch += fmt::format("    if {}:\n        {}\n", condition,
                              bracketed("return " + case_names_[each] + "(", parameters, ")", 8));
    }
    return text + heading_text("run", "Runs at each call.", parameters) + dispatch +
           steps_text(roles, plan_.run, plan_.outputs) + return_text(plan_.outputs);
  }

  std::string return_text(const std::vector<PlanOutput>& outputs) const {
    std::vector<std::string> results;
    for (const PlanOutput& output : outputs) {
      const bool is_reshaped = shape_text(output.shape) != shape_text(plan_.buffers[output.buffer].shape);
      results.push_back(buffers_[output.buffer] +
                        (is_reshaped ? ".view(" + shape_text(output.shape) + ")" : ""));
    }
    return "    " + bracketed("return [", results, "]", 4) + "\n\n\n";
  }

  std::string size_text(const Size& size) const {
    using enum Size::Kind;
    if (size.kind == kConstant) return std::to_string(size.value);
    if (size.kind == kSymbol) return symbols_[size.value];
    static const std::map<Size::Kind, const char*> forms = {
        {kAdd, "({} + {})"},    {kMultiply, "({} * {})"}, {kFloorDivide, "({} // {})"},
        {kModulo, "({} % {})"}, {kMin, "min({}, {})"},    {kMax, "max({}, {})"}};
    return fmt::format(fmt::runtime(forms.at(size.kind)), size_text(size.operands[0]),
                       size_text(size.operands[1]));
  }

  std::string shape_text(const std::vector<Size>& shape) const {
    std::vector<std::string> extents;
    for (const Size& extent : shape) extents.push_back(size_text(extent));
    return tuple_of(extents);
  }

  std::string spec_text(const Buffer& buffer) const {
    return fmt::format("Spec({}, {}, {})", string_literal(buffer.name), dtype_literal(buffer.dtype),
                       shape_text(buffer.shape));
  }

  std::vector<std::string> for_role(BufferRole role,
                                    const std::function<std::string(const Buffer&)>& describe) const {
    std::vector<std::string> items;
    for (const Buffer& buffer : plan_.buffers) {
      if (buffer.role == role) items.push_back(describe(buffer));
    }
    return items;
  }

  std::string loader_text() const {
    if (plan_.is_triton()) return "TritonKernels()";
    if (!plan_.is_for_gpu())
      return fmt::format("CpuKernels(KERNELS, {}.split())", string_literal(join(cpu_kernel_flags(), " ")));
    std::set<std::string> entries;
    for (const std::vector<Step>* steps : {&plan_.prepare, &all_runs_}) {
      for (const Step& step : *steps) {
        if (step.shared_bytes > 0)
          entries.insert(fmt::format("\"{}\": {}", plan_.kernels[step.kernel].name, step.shared_bytes));
      }
    }
    return fmt::format("CudaKernels(KERNELS, device, oldest={}, shared_bytes={{{}}}{})",
                       oldest_capability(plan_), join(entries, ", "),
                       plan_.headers.contains(kHopperHeader) ? ", or_newer=False" : "");
  }

  std::vector<std::string> free_sizes() const {
    std::vector<std::string> sizes(plan_.symbols.size());
    int input = 0;
    for (const Buffer& buffer : plan_.buffers) {
      if (buffer.role != BufferRole::kInput) continue;
      for (size_t dimension = 0; dimension < buffer.shape.size(); ++dimension) {
        const Size& extent = buffer.shape[dimension];
        if (extent.kind != Size::Kind::kSymbol || !sizes[extent.value].empty()) continue;
        const PlanSymbol& symbol = plan_.symbols[extent.value];
        sizes[extent.value] =
            fmt::format("FreeSize({}, {}, {}, input={}, dimension={})", string_literal(symbol.name),
                        symbol.low, symbol.high, input, dimension);
      }
      ++input;
    }
    if (std::ranges::count(sizes, "") > 0)
      throw input_error(
          "each dynamic size must be the whole of some input's dimension. Export the model so.");
    return sizes;
  }

  std::vector<std::string> overwritten_inputs() const {
    std::vector<PlanOutput> outputs = plan_.outputs;
    for (const PlanCase& each : cases_)
      outputs.insert(outputs.end(), each.outputs.begin(), each.outputs.end());
    std::vector<std::string> positions;
    int position = 0;
    for (int buffer = 0; buffer < std::ssize(plan_.buffers); ++buffer) {
      if (plan_.buffers[buffer].role != BufferRole::kInput) continue;
      if (std::ranges::count(outputs, buffer, &PlanOutput::buffer) > 0)
        positions.push_back(std::to_string(position));
      ++position;
    }
    return positions;
  }

  std::vector<std::string> weights_unread_by_run() const {
    std::vector<bool> is_read(plan_.buffers.size());
    for (const Step& step : all_runs_) {
      for (const int buffer : step.buffers) is_read[buffer] = true;
    }
    std::vector<std::string> names;
    for (size_t each = 0; each < plan_.buffers.size(); ++each) {
      if (plan_.buffers[each].role == BufferRole::kWeight && !is_read[each])
        names.push_back(string_literal(plan_.buffers[each].name));
    }
    return names;
  }

  std::string argument_text(const Json& value, const Step& step) const {
    if (value.is_array())
      return "[" + join(value, ", ", [&](const Json& item) { return argument_text(item, step); }) + "]";
    if (!value.is_object()) return json_literal(value);
    if (value.contains("float"))
      return float_literal(std::strtod(value["float"].get<std::string>().c_str(), nullptr));
    if (value.contains("size")) return size_text(step.call.sizes.at(value["size"]));
    if (value.contains("torch"))
      return value["torch"] == "device" ? "device" : "torch." + value["torch"].get<std::string>();
    const CallOperand& operand = step.call.operands.at(value.at("tensor"));
    const std::string& name = buffers_[step.buffers.at(value["tensor"])];
    if (operand.strides.empty()) return name;
    const std::string offset = size_text(operand.offset);
    return fmt::format("{}.as_strided({}, {}{})", name, shape_text(operand.shape),
                       shape_text(operand.strides),
                       offset == "0" ? "" : fmt::format(", {}.storage_offset() + {}", name, offset));
  }

  std::string call_text(const Step& step) const {
    std::string target = "torch.ops";
    for (const std::string& part : split(step.call.target, '.')) {
      target = is_identifier(part) ? target + "." + part
                                   : fmt::format("getattr({}, {})", target, string_literal(part));
    }
    if (step.call.target == kReserveDraws) target = "reserve_draws";
    std::vector<std::string> arguments;
    const Json given = parse_json(step.call.arguments, "a call's arguments");
    for (const auto& [name, value] : given.items()) {
      const std::string text = argument_text(value, step);
      arguments.push_back(is_identifier(name) ? name + "=" + text
                                              : fmt::format("**{{{}: {}}}", string_literal(name), text));
    }
    std::string text = "    " + bracketed("results = tensors_of(" + target + "(", arguments, "))", 4) + "\n";
    for (size_t each = 0; each < step.call.result_positions.size(); ++each) {
      const int buffer = step.buffers[step.call.operands.size() + each];
      const bool is_kept = plan_.buffers[buffer].role == BufferRole::kPrepared;
      text += fmt::format("    {}{}(results[{}])\n", buffers_[buffer], is_kept ? ".copy_" : " = dense",
                          step.call.result_positions[each]);
    }
    return text + "    del results\n";
  }

  std::string launch_text(const Step& step, bool knows_sizes, std::vector<bool>& exists) const {
    std::string text;
    const std::string& name = plan_.kernels[step.kernel].name;
    std::vector<std::string> arguments;
    if (!plan_.is_triton())
      arguments = {string_literal(name), size_text(step.blocks), std::to_string(step.threads)};
    for (const int index : step.buffers) {
      const Buffer& buffer = plan_.buffers[index];
      if (!exists[index]) text += allocation_text(index, buffer);
      arguments.push_back(buffers_[index] + (plan_.is_triton() ? "" : ".data_ptr()"));
    }
    for (const std::string& symbol : symbols_) arguments.push_back(knows_sizes ? symbol : "0");
    if (!plan_.is_triton()) return text + "    " + bracketed("kernels.launch(", arguments, ")", 4) + "\n";
    arguments.push_back(fmt::format("num_warps={}", step.threads / 32));
    return text + "    " +
           bracketed(fmt::format("{}[({},)](", name, size_text(step.blocks)), arguments, ")", 4) + "\n";
  }

  // At fixed sizes the offsets are numbers. At free ones, each buffer lies just above those beneath it.
  std::string layout_text(const Arena& arena, std::string& end) const {
    const auto end_of = [&](int index) {
      std::vector<std::string> factors = {std::to_string(size_of(plan_.buffers[index].dtype))};
      for (const Size& extent : plan_.buffers[index].shape) factors.push_back(size_text(extent));
      return fmt::format("{} + aligned({})", buffers_[index], join(factors, " * "));
    };
    const auto above = [&](const std::vector<int>& lower) {
      return lower.empty()       ? "scratch"
             : lower.size() == 1 ? end_of(lower[0])
                                 : "max(" + join(lower, ", ", end_of) + ")";
    };
    std::vector<int> order;
    for (const auto& [buffer, offset] : arena.offsets) order.push_back(buffer);
    std::ranges::stable_sort(order, {}, [&](int buffer) { return arena.offsets.at(buffer); });
    std::string text;
    std::vector<int> topmost = order;
    for (const int buffer : order) {
      text += fmt::format("    {} = {}\n", buffers_[buffer],
                          symbols_.empty() ? fmt::format("scratch + {}", arena.offsets.at(buffer))
                                           : above(arena.beneath.at(buffer)));
      for (const int lower : arena.beneath.at(buffer)) std::erase(topmost, lower);
    }
    end = symbols_.empty() ? fmt::format("scratch + {}", arena.bytes) : above(topmost);
    return text;
  }

  // Defines the sequence's function, and gives the call of it.
  std::string sequence_text(const LaunchSequence& sequence, std::vector<bool>& exists) {
    const std::string name = names_.make("sequence");
    std::string text;
    std::vector<std::string> parameters = {"launch", "scratch"};
    std::vector<std::string> given = {"kernels", "device", tuple_of(symbols_)};
    for (const int index : sequence.given) {
      if (!exists[index]) text += allocation_text(index, plan_.buffers[index]);
      parameters.push_back(buffers_[index]);
      given.push_back(buffers_[index] + ".data_ptr()");
    }
    parameters.insert(parameters.end(), symbols_.begin(), symbols_.end());
    std::string end;
    sequences_text_ += "@LaunchSequence\n" + bracketed("def " + name + "(", parameters, "):", 0) + "\n" +
                       layout_text(sequence.arena, end);
    for (const Step& step : sequence.steps) {
      std::vector<std::string> arguments = {string_literal(plan_.kernels[step.kernel].name),
                                            size_text(step.blocks), std::to_string(step.threads)};
      for (const int index : step.buffers) arguments.push_back(buffers_[index]);
      arguments.insert(arguments.end(), symbols_.begin(), symbols_.end());
      sequences_text_ += "    " + bracketed("launch(", arguments, ")", 4) + "\n";
    }
    sequences_text_ += "    return " + end + "\n\n\n";
    return text + "    " + bracketed(name + "(", given, ")", 4) + "\n";
  }

  std::string allocation_text(int index, const Buffer& buffer) const {
    return fmt::format("    {} = torch.empty({}, dtype={}, device=device)\n", buffers_[index],
                       shape_text(buffer.shape), dtype_literal(buffer.dtype));
  }

  std::vector<std::string> parameters_for(std::vector<std::string> sizes,
                                          const std::vector<BufferRole>& roles) const {
    std::vector<std::string> parameters = std::move(sizes);
    parameters.insert(parameters.begin(), {"kernels", "device"});
    for (const BufferRole role : roles) {
      for (size_t each = 0; each < plan_.buffers.size(); ++each) {
        if (plan_.buffers[each].role == role) parameters.push_back(buffers_[each]);
      }
    }
    return parameters;
  }

  std::string heading_text(std::string_view name, std::string_view summary,
                           const std::vector<std::string>& parameters) const {
    return (plan_.is_triton() ? "@TritonKernels.on_device\n" : "") +
           bracketed(fmt::format("def {}(", name), parameters, "):", 0) +
           fmt::format("\n    \"\"\"{}\"\"\"\n", summary);
  }

  // Temporaries are made by the first step that uses them and released after the last, so that their memory
  // is reused.
  std::string steps_text(const std::vector<BufferRole>& given, const std::vector<Step>& steps,
                         const std::vector<PlanOutput>& outputs) {
    std::vector<bool> exists;
    for (const Buffer& buffer : plan_.buffers) exists.push_back(std::ranges::count(given, buffer.role) > 0);
    std::map<int, const Step*> last_use;
    for (const Step& step : steps) {
      for (const int buffer : step.buffers) last_use[buffer] = &step;
    }
    std::string text;
    for (const PlanOutput& output : outputs) {  // One with no elements has no kernel.
      if (!last_use.contains(output.buffer) && !exists[output.buffer])
        text += allocation_text(output.buffer, plan_.buffers[output.buffer]);
    }
    const bool is_run = &steps != &plan_.prepare;
    const std::vector<LaunchSequence> sequences =
        is_run ? launch_sequences(plan_, steps) : std::vector<LaunchSequence>();
    auto sequence = sequences.begin();
    for (std::span<const Step> rest = steps; !rest.empty();) {
      const Step& step = rest[0];
      for (size_t each = 0; step.kernel < 0 && each < step.call.operands.size(); ++each) {
        if (!exists[step.buffers[each]])
          text += allocation_text(step.buffers[each], plan_.buffers[step.buffers[each]]);
      }
      const bool starts_sequence = sequence != sequences.end() && sequence->steps.data() == &step;
      text += starts_sequence   ? sequence_text(*sequence, exists)
              : step.kernel < 0 ? call_text(step)
                                : launch_text(step, is_run, exists);
      rest = rest.subspan(starts_sequence ? sequence->steps.size() : 1);
      std::set<std::string> finished;
      for (const int buffer : starts_sequence ? (sequence++)->given : step.buffers) {
        exists[buffer] = true;
        if (last_use[buffer] < rest.data() && plan_.buffers[buffer].role == BufferRole::kTemporary)
          finished.insert(buffers_[buffer]);
      }
      if (!finished.empty() && !rest.empty()) text += "    del " + join(finished, ", ") + "\n";
    }
    return text;
  }

  const Plan& plan_;
  Names names_{{"kernels", "launch", "scratch", "aligned", "device", "torch", "dense", "tensors_of",
                "getattr", "results", "min", "max", "float", "Spec", "reserve_draws"}};
  std::string sequences_text_;
  const std::vector<PlanCase>& cases_;
  std::vector<Step> all_runs_;
  std::vector<std::string> case_names_;
  std::vector<std::string> symbols_;
  std::vector<std::string> buffers_;
};

}  // namespace

int oldest_capability(const Plan& plan) {
  return plan.headers.contains(kClusterHeader) || plan.headers.contains(kHopperHeader) ? 90
                                                                                       : kOldestCapability;
}

std::string python_program(const Plan& plan, const std::vector<PlanCase>& cases, const ProgramFacts& facts) {
  return ProgramWriter(plan, cases).write(facts);
}

}  // namespace fusewright
