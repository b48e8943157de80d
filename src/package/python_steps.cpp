#include "package/python_steps.h"

#include <zlib.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "driver/hardware.h"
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
  explicit ProgramWriter(const Plan& plan) : plan_(plan) {
    Names names({"launch", "device", "torch", "dense", "tensors_of", "getattr", "results", "min", "max",
                 "float", "Spec"});
    for (const Kernel& kernel : plan.kernels) names.make(kernel.name);
    for (const PlanSymbol& symbol : plan.symbols) symbols_.push_back(names.make(symbol.name));
    for (const Buffer& buffer : plan.buffers) buffers_.push_back(names.make(buffer.name));
  }

  std::string write(const ProgramFacts& facts) const {
    using enum BufferRole;
    std::vector<std::string> results;
    std::vector<std::string> result_specs;
    for (const PlanOutput& output : plan_.outputs) {
      const bool is_reshaped = shape_text(output.shape) != shape_text(plan_.buffers[output.buffer].shape);
      results.push_back(buffers_[output.buffer] +
                        (is_reshaped ? ".view(" + shape_text(output.shape) + ")" : ""));
      result_specs.push_back(spec_text({.name = plan_.buffers[output.buffer].name,
                                        .dtype = plan_.buffers[output.buffer].dtype,
                                        .shape = output.shape}));
    }
    std::string text = function_text("prepare", "Runs when the weights change.", {},
                                     {kWeight, kConstant, kPrepared}, plan_.prepare) +
                       "\n\n";
    text += function_text("run", "Runs at each call.", symbols_, {kInput, kWeight, kConstant, kPrepared},
                          plan_.run);
    text += "    " + bracketed("return [", results, "]", 4) + "\n\n\n";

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
        field("weights=", for_role(kWeight, spec)),
        field("only_prepared=", weights_unread_by_run()),
        field("constants=", for_role(kConstant, constant_text)),
        field("prepared=", for_role(kPrepared, spec)),
        "prepare=prepare",
        "run=run"};
    return text + bracketed("PROGRAM = Program(", fields, ")", 0) + "\n";
  }

 private:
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
    for (const Step& step : plan_.run) {
      if (step.shared_bytes > 0)
        entries.insert(fmt::format("\"{}\": {}", plan_.kernels[step.kernel].name, step.shared_bytes));
    }
    return fmt::format("CudaKernels(KERNELS, device, oldest={}, shared_bytes={{{}}})",
                       oldest_capability(plan_), join(entries, ", "));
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

  std::vector<std::string> weights_unread_by_run() const {
    std::vector<bool> is_read(plan_.buffers.size());
    for (const Step& step : plan_.run) {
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
    if (operand.strides.empty() &&
        shape_text(operand.shape) == shape_text(plan_.buffers[step.buffers[value["tensor"]]].shape))
      return name;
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

  std::string launch_text(const Step& step, std::vector<bool>& exists) const {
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
    arguments.insert(arguments.end(), symbols_.begin(), symbols_.end());
    if (!plan_.is_triton()) return text + "    " + bracketed("launch(", arguments, ")", 4) + "\n";
    arguments.push_back(fmt::format("num_warps={}", step.threads / 32));
    return text + "    " +
           bracketed(fmt::format("{}[({},)](", name, size_text(step.blocks)), arguments, ")", 4) + "\n";
  }

  std::string allocation_text(int index, const Buffer& buffer) const {
    return fmt::format("    {} = torch.empty({}, dtype={}, device=device)\n", buffers_[index],
                       shape_text(buffer.shape), dtype_literal(buffer.dtype));
  }

  // Temporaries are made by the first step that uses them and released after the last, so that their memory
  // is reused.
  std::string function_text(std::string_view name, std::string_view summary,
                            std::vector<std::string> parameters, const std::vector<BufferRole>& roles,
                            const std::vector<Step>& steps) const {
    parameters.insert(parameters.begin(), {"launch", "device"});
    std::vector<bool> exists(plan_.buffers.size());
    for (const BufferRole role : roles) {
      for (size_t each = 0; each < plan_.buffers.size(); ++each) {
        if (plan_.buffers[each].role != role) continue;
        parameters.push_back(buffers_[each]);
        exists[each] = true;
      }
    }
    std::string text = (plan_.is_triton() ? "@TritonKernels.on_device\n" : "") +
                       bracketed(fmt::format("def {}(", name), parameters, "):", 0) +
                       fmt::format("\n    \"\"\"{}\"\"\"\n", summary);
    std::map<int, const Step*> last_use;
    for (const Step& step : steps) {
      for (const int buffer : step.buffers) last_use[buffer] = &step;
    }
    for (size_t each = 0; each < plan_.buffers.size(); ++each) {  // One with no elements has no kernel.
      const Buffer& buffer = plan_.buffers[each];
      if (&steps == &plan_.run && buffer.role == BufferRole::kOutput &&
          !last_use.contains(static_cast<int>(each)))
        text += allocation_text(static_cast<int>(each), buffer);
    }
    for (const Step& step : steps) {
      for (size_t each = 0; step.kernel < 0 && each < step.call.operands.size(); ++each) {
        if (!exists[step.buffers[each]])
          text += allocation_text(step.buffers[each], plan_.buffers[step.buffers[each]]);
      }
      text += step.kernel < 0 ? call_text(step) : launch_text(step, exists);
      std::set<std::string> finished;
      for (const int buffer : step.buffers) {
        exists[buffer] = true;
        if (last_use[buffer] == &step && plan_.buffers[buffer].role == BufferRole::kTemporary)
          finished.insert(buffers_[buffer]);
      }
      if (!finished.empty() && &step != &steps.back()) text += "    del " + join(finished, ", ") + "\n";
    }
    return text;
  }

  const Plan& plan_;
  std::vector<std::string> symbols_;
  std::vector<std::string> buffers_;
};

}  // namespace

int oldest_capability(const Plan& plan) {
  return plan.headers.contains(kClusterHeader) ? 90 : kOldestCapability;
}

std::string python_program(const Plan& plan, const ProgramFacts& facts) {
  return ProgramWriter(plan).write(facts);
}

}  // namespace fusewright
