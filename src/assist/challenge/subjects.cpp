#include "assist/challenge/subjects.h"

#include <algorithm>

#include "assist/tools/command_tools.h"
#include "base/text.h"
#include "jobs/client/dependencies.h"
#include "jobs/fields.h"
#include "jobs/job.h"
#include "judge/read/launch_form.h"
#include "package/python_syntax.h"
#include "pipeline/tracing.h"

namespace fusewright {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOriginalModule = "fusewright_original";

bool mentions(std::string_view text, std::string_view word) {
  return text.find(word) != std::string_view::npos;
}

// The files in or under its folder that `file` needs, directly or not, relative to that folder.
std::set<Path> neighbours_of(const Path& file) {
  const Path start = fs::absolute(file).lexically_normal(), folder = start.parent_path();
  std::set<Path> found;
  for (std::vector<Path> pending = {start}; !pending.empty();) {
    const Path next = pending.back();
    pending.pop_back();
    for (const Path& needed : direct_dependencies(next, {folder})) {
      const Path relative = needed.lexically_relative(folder);
      if (needed != start && *relative.begin() != ".." && found.insert(relative).second)
        pending.push_back(needed);
    }
  }
  return found;
}

// Writes an export's source files out again, and returns the model's own.
Path unpack_sources(const Json& description, const Path& folder) {
  for (const auto& [name, file] : object_field(description, "files").items()) {
    const bool is_package = file.at(0).get<std::string>().ends_with("__init__.py");
    write_file(folder / path_in_tree("", replace_all(name, ".", "/") + (is_package ? "/__init__.py" : ".py")),
               file.at(1).get<std::string>());
  }
  return folder / "model_file.py";
}

std::string cuda_as_reference(const KernelFiles& files, const std::string& source, const std::string& copy) {
  if (!files.test_cases) {
    throw input_error("{} does not say what its inputs are. Give --test-cases, or --reference.",
                      files.kernel.string());
  }
  return fmt::format(
      "from pathlib import Path\n\n"
      "from fusewright._host.judging.bare_cuda import as_reference\n\n"
      "ref_kernel = as_reference(Path(__file__).with_name({}), {}, {})\n",
      python::string_literal(copy), dump_json(Json(read_launch_form(source, files.kernel))),
      python::string_literal(files.outputs));
}

Path own_reference(const KernelFiles& files, const Challenge& challenge) {
  const std::string copy = std::string(kOriginalModule) + files.kernel.extension().string();
  write_file(challenge.folder / copy, read_file(files.kernel));
  const Path reference = challenge.folder / "original_as_reference.py";
  write_file(reference,
             challenge.form == Challenge::Form::kBareCuda
                 ? cuda_as_reference(files, challenge.kernel_text, copy)
                 : fmt::format("from {0} import *\nfrom {0} import {1}\n", kOriginalModule,
                               challenge.form == Challenge::Form::kModelNew ? "ModelNew as Model"
                                                                            : "custom_kernel as ref_kernel"));
  return reference;
}

Challenge::Form form_of(const Path& kernel, const std::string& source) {
  if (kernel.extension() == ".cu") return Challenge::Form::kBareCuda;
  if (kernel.extension() == ".py" && mentions(source, "custom_kernel") && !mentions(source, "class ModelNew"))
    return Challenge::Form::kCustomKernel;
  if (kernel.extension() == ".py" && mentions(source, "ModelNew")) return Challenge::Form::kModelNew;
  throw input_error("{} is neither a .py file with custom_kernel or ModelNew, nor a .cu file",
                    kernel.string());
}

}  // namespace

ChallengeSubject model_subject(const Path& model, const std::string& mode, int64_t seed, const Path& scratch,
                               Challenge& challenge) {
  const ModelSource source(model, {.seed = seed});
  if (source.is_foreign())
    throw input_error("--llm needs the model's source, which {} lacks. Give the model's file.",
                      model.string());
  ChallengeSubject subject{.reference = model, .mode = mode, .seed = seed};
  if (const Json described = source.for_host(); described.contains("files")) {
    if (!source.free_sizes().empty())
      throw input_error("--llm cannot take {}, which has --dynamic sizes", model.string());
    subject = {.reference = unpack_sources(described, scratch / "model"),
               .mode = field<std::string>(described, "mode"),
               .seed = field<int64_t>(described, "seed")};
  }
  challenge.folder = scratch / "kernels";
  challenge.reference_text = read_text(subject.reference);
  challenge.absent_modules = {"reference", "compiler", subject.reference.stem()};
  const Path folder = fs::absolute(subject.reference).parent_path();
  for (const Path& neighbour : neighbours_of(subject.reference)) {
    challenge.absent_modules.insert(neighbour.begin()->stem());
    challenge.reference_text += fmt::format("\n# {}\n{}", neighbour.string(), read_text(folder / neighbour));
  }
  return subject;
}

ChallengeSubject kernel_subject(const KernelFiles& files, const Path& scratch, Challenge& challenge) {
  challenge.kernel = files.kernel;
  challenge.kernel_text = read_text(files.kernel);
  challenge.form = form_of(files.kernel, challenge.kernel_text);
  challenge.folder = scratch;
  challenge.absent_modules = {"reference", "original_as_reference", std::string(kOriginalModule),
                              files.kernel.stem()};
  const Path folder = files.kernel.parent_path();
  for (const Path& neighbour : neighbours_of(files.kernel))
    write_file(scratch / neighbour, read_file(folder / neighbour));

  ChallengeSubject subject{.reference = files.reference.value_or(folder / "reference.py"),
                           .is_kernelbench = challenge.form == Challenge::Form::kModelNew};
  if (files.reference || fs::exists(subject.reference)) {
    if (subject.reference.filename() == "task.yml") subject.reference.replace_filename("reference.py");
    if (fs::is_directory(subject.reference)) subject.reference /= "reference.py";
    challenge.reference_text = read_text(subject.reference);
    if (challenge.form == Challenge::Form::kBareCuda)
      subject.is_kernelbench = !mentions(challenge.reference_text, "ref_kernel");
  } else {
    subject.reference = own_reference(files, challenge);
  }
  if (files.test_cases) challenge.analysis = "\nThe test cases:\n" + read_text(*files.test_cases);
  return subject;
}

std::string without_support_code(const std::string& module) {
  const size_t start = module.find("\n# ---- Support ");
  const size_t end = start == std::string::npos ? start : module.find("\n# ---- ", start + 1);
  if (end == std::string::npos) return module;
  return module.substr(0, start) + "\n# (The code that compiles and launches them is left out.)\n" +
         module.substr(end);
}

}  // namespace fusewright
