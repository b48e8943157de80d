#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "import/npz/npz.h"
#include "import/onnx/importer.h"
#include "package/engine_archive.h"
#include "passes/channels_last.h"
#include "pipeline/engine/accuracy.h"
#include "pipeline/engine/reference.h"
#include "runtime/manifest.h"
#include "support/scratch.h"

namespace fusewright {
namespace {

constexpr int64_t kTopK = 5;

struct ReferenceFile {
  std::vector<Arrays> frames;
  Json notes = Json::object();  // Empty unless `prepare` made it.
};

ReferenceFile read_reference(const Path& path) {
  Arrays arrays = read_arrays(path);
  ReferenceFile reference;
  if (auto notes = arrays.extract(kReferenceNotes)) {
    reference.notes = parse_json(notes.mapped().bytes, path.string());
    if (!reference.notes.is_object() || reference.notes["version"] != kReferenceVersion)
      throw input_error("{} was made by a newer Fusewright, or is damaged. Upgrade, or prepare it again.",
                        path.string());
  }
  reference.frames = split_frames(std::move(arrays));
  return reference;
}

// The relative error, in percent, past which a tap has diverged.
double usual_tolerance(const std::string& precision) {
  return precision == "fp32" ? 0.1 : precision == "fp16" ? 1 : precision == "bf16" ? 5 : 15;
}

class BuildVerifier {
 public:
  BuildVerifier(const VerifyOptions& options, const ReferenceFile& reference, const Path& path)
      : options_(options),
        reference_(reference),
        path_(path),
        files_(read_engine_captures(MappedFile(path).bytes(), path.string())),
        manifest_(parse_manifest(files_[kManifestFile], path.string())) {
    if (!files_.contains(kCapturedOutputsFile)) {
      throw input_error(
          "{} holds no outputs, since it was not run when it was built. Compile it with --npz, on {}.",
          path.string(), manifest_["arch_spec"].get<std::string>());
    }
    for (const auto& [key, what] : {std::pair{"model_checksum", "model"}, {"inputs_checksum", "input"}}) {
      if (!reference.notes.contains(key) || reference.notes[key] == manifest_[key]) continue;
      throw input_error("{} was made from another {} than {}. Use the files of one `prepare`.",
                        options.reference.string(), what, path.string());
    }
    const ScratchFolder scratch;
    write_file(scratch / "outputs.npz", files_[kCapturedOutputsFile]);
    results_ = split_frames(read_arrays(scratch / "outputs.npz"));
    if (results_.size() != reference.frames.size()) {
      throw input_error("{} has {} frames, but {} has {}", options.reference.string(),
                        reference.frames.size(), path.string(), results_.size());
    }
  }

  Json report() {
    Json build = {{"path", path_},
                  {"precision", manifest_["precision"]},
                  {"arch_spec", manifest_["arch_spec"]},
                  {"hardware", manifest_["hardware"]["name"]},
                  {"passed", true},
                  {"outputs", Json::array()},
                  {"taps", Json::array()}};
    std::vector<std::string> names;
    for (const Json& output : manifest_["outputs"]) {
      const std::string name = output["name"];
      if (!name.starts_with(onnx::kTapPrefix)) names.push_back(name);
    }
    for (const Arrays& frame : reference_.frames) wanted_.push_back(with_names(frame, names));
    for (const std::string& name : names) {
      Json scores = scores_of(name);
      const bool passed = !scores.contains("fault") && scores["mape"] <= options_.max_mape.value_or(INFINITY);
      scores["passed"] = passed;
      if (!passed) build["passed"] = false;
      build["outputs"].push_back(std::move(scores));
    }
    const double tolerance = options_.tap_tolerance.value_or(usual_tolerance(manifest_["precision"]));
    build["first_divergence"] = nullptr;
    for (const Json& tap : reference_.notes.value("taps", Json::array())) {
      const std::string name = onnx::kTapPrefix + tap.get<std::string>();
      for (Arrays& frame : results_) {
        if (const auto stored = frame.extract(name + std::string(kChannelsLastSuffix)))
          frame.emplace(name, with_channels_second(stored.mapped()));
      }
      if (!results_[0].contains(name)) continue;
      Json scores = scores_of(name);
      scores["name"] = tap;
      const bool diverges = scores.contains("fault") || scores["relative_error"] > tolerance / 100;
      if (diverges && build["first_divergence"].is_null()) build["first_divergence"] = tap;
      build["taps"].push_back(std::move(scores));
    }
    const Json captured = parse_json(files_[kCapturedReportFile], path_.string());
    for (const char* key : {"benchmark", "layers"}) {
      if (captured.contains(key)) build[key] = captured[key];
    }
    if (manifest_.contains("quantisation")) build["quantisation"] = manifest_["quantisation"];
    return build;
  }

 private:
  // Sparse rows may come in any order.
  Array aligned(const Arrays& frame, const std::string& name, const Path& origin) const {
    if (!frame.contains(name))
      throw input_error("{} has no output '{}', which {} gives", origin.string(), name, path_.string());
    const std::string coordinates = reference_.notes.value("coordinates", Json::object()).value(name, "");
    return frame.contains(coordinates) ? sorted_by_coordinates(frame.at(name), frame.at(coordinates))
                                       : frame.at(name);
  }

  Json scores_of(const std::string& name) const {
    Accuracy accuracy;
    double rows = 0;
    double top_one = 0;
    double top_k = 0;
    for (size_t frame = 0; frame < results_.size(); ++frame) {
      const Array got = aligned(results_[frame], name, path_);
      const Array wanted = aligned(wanted_[frame], name, options_.reference);
      if (got.shape != wanted.shape) {
        return {{"name", name},
                {"fault", fmt::format("frame {} has the shape [{}], not [{}]", frame, join(got.shape, ", "),
                                      join(wanted.shape, ", "))}};
      }
      accuracy.add(got, wanted);
      const bool is_sparse = reference_.notes.value("coordinates", Json::object()).contains(name);
      if (got.shape.size() != 2 || got.shape[1] < 2 || !is_float(got.dtype) || is_sparse ||
          name.starts_with(onnx::kTapPrefix))
        continue;
      rows += static_cast<double>(got.shape[0]);
      top_one += top_k_agreement(got, wanted, 1);
      top_k += top_k_agreement(got, wanted, std::min(kTopK, got.shape[1]));
    }
    if (std::isinf(accuracy.largest_difference()))
      return {{"name", name}, {"fault", "its NaNs or infinities are not the reference's"}};
    Json scores = {{"name", name},
                   {"mape", accuracy.mape()},
                   {"mse", accuracy.mse()},
                   {"max_diff", accuracy.largest_difference()},
                   {"cosine", accuracy.cosine()},
                   {"relative_error", std::min(accuracy.relative_error(), 1e300)}};
    if (rows > 0) scores.update({{"top1", top_one / rows}, {"top5", top_k / rows}});
    return scores;
  }

  const VerifyOptions& options_;
  const ReferenceFile& reference_;
  Path path_;
  EngineFiles files_;
  Json manifest_;
  std::vector<Arrays> results_;
  std::vector<Arrays> wanted_;
};

}  // namespace

Json verify_engines(const VerifyOptions& options) {
  const ReferenceFile reference = read_reference(options.reference);
  Json report = {{"schema_version", 1},
                 {"passed", true},
                 {"reference", options.reference},
                 {"frames", reference.frames.size()},
                 {"origin_checked", !reference.notes.empty()},
                 {"max_mape", options.max_mape ? Json(*options.max_mape) : Json()},
                 {"host", reference.notes.value("host", Json())},
                 {"builds", Json::array()}};
  for (const std::string& engine : options.engines) {
    report["builds"].push_back(BuildVerifier(options, reference, engine).report());
    if (report["builds"].back()["passed"] == false) report["passed"] = false;
  }
  return report;
}

}  // namespace fusewright
