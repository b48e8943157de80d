#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "import/npz/npz.h"
#include "import/onnx/model.h"
#include "measure/latency.h"
#include "pipeline/engine/reference.h"
#include "pipeline/tracing.h"

namespace fusewright {

Json prepare_model(const PrepareOptions& options, Progress& progress) {
  std::vector<Path> taken = {weakly_canonical(absolute(options.model))};
  for (const Path& output : {options.onnx, options.inputs, options.reference}) {
    check_writable(output);
    if (std::ranges::count(taken, weakly_canonical(absolute(output))) > 0)
      throw input_error("{} is named twice, and would be overwritten. Give each file its own name.",
                        output.string());
    taken.push_back(weakly_canonical(absolute(output)));
  }
  const Json sizes = parse_free_sizes(options.dynamic);
  const ScratchFolder scratch;
  const Path model = scratch / "onnx" / options.onnx.filename();
  std::filesystem::create_directory(model.parent_path());
  progress.stage("Running and tracing " + options.model.filename().string());
  Json found = PythonHost().call("preparing.prepare.prepare", {{"path", options.model},
                                                               {"seed", options.seed},
                                                               {"frames", options.frames},
                                                               {"sizes", sizes},
                                                               {"taps", options.taps},
                                                               {"onnx_out", model},
                                                               {"inputs_out", scratch / "inputs.npz"},
                                                               {"outputs_out", scratch / "outputs.npz"}});

  const onnx::Model exported = onnx::read_model(model);
  const Json benchmark = {{"name", found["host"]}, {"benchmark", latency_summary(found["samples_us"])}};
  const std::string notes =
      dump_json({{"version", kReferenceVersion},
                 {"model_checksum", exported.checksum},
                 {"inputs_checksum", arrays_checksum(split_frames(read_arrays(scratch / "inputs.npz")))},
                 {"taps", found["taps"]},
                 {"coordinates", found["coordinates"]},
                 {"host", benchmark}});
  Arrays reference = read_arrays(scratch / "outputs.npz");
  reference[kReferenceNotes] = {DType::kU8, {std::ssize(notes)}, notes};
  for (const Path& data : exported.external_files)
    write_file(options.onnx.parent_path() / data.filename(), MappedFile(data).bytes());
  write_file(options.onnx, MappedFile(model).bytes());
  write_file(options.inputs, MappedFile(scratch / "inputs.npz").bytes());
  write_file(options.reference, npz_bytes(reference));
  return {{"schema_version", 1},
          {"onnx", options.onnx},
          {"npz", options.inputs},
          {"reference", options.reference},
          {"opset", exported.opset},
          {"operators", exported.graph.operations.size()},
          {"frames", options.frames},
          {"inputs", found["inputs"]},
          {"outputs", found["outputs"]},
          {"taps", found["taps"]},
          {"host", benchmark}};
}

}  // namespace fusewright
