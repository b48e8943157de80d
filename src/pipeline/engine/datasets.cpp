#include "pipeline/engine/datasets.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "import/npz/npz.h"
#include "import/onnx/importer.h"
#include "support/crypto.h"
#include "support/interrupt.h"
#include "support/settings.h"

namespace fusewright {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDatasetFile = "dataset.json";

Path folder_for_dataset(const std::string& name) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
  };
  if (name.empty() || name.size() > 64 || name[0] == '.' || !std::ranges::all_of(name, is_plain))
    throw input_error("a dataset's name is up to 64 letters, digits, dots, '-' and '_', which '{}' is not",
                      name);
  return data_folder() / "datasets" / name;
}

Json read_dataset_description(const Path& folder) {
  Json description = parse_json(read_file(folder / kDatasetFile), (folder / kDatasetFile).string());
  if (!description.is_object() || !description["version"].is_number_integer())
    throw input_error("the dataset in {} is damaged. Remove it and add it again.", folder.string());
  if (description["version"] > kDatasetVersion)
    throw input_error("the dataset in {} was added by a newer Fusewright. Upgrade.", folder.string());
  return description;
}

std::vector<Path> array_files(const Path& source) {
  if (!fs::exists(source)) throw input_error("{} does not exist", source.string());
  if (!fs::is_directory(source)) return {source};
  std::vector<Path> files;
  for (const auto& entry : fs::recursive_directory_iterator(source)) {
    const std::string extension = to_lower(entry.path().extension().string());
    const bool is_hidden = entry.path().filename().string().starts_with('.');
    if (entry.is_regular_file() && !is_hidden && (extension == ".npz" || extension == ".npy"))
      files.push_back(entry.path());
  }
  if (files.empty())
    throw input_error("{} holds no .npz or .npy file, so the calibration set is empty", source.string());
  std::ranges::sort(files);
  return files;
}

// How many frames an array stacks, and the shape of each.
std::pair<int64_t, std::vector<int64_t>> stacking_of(const Array& array, const onnx::Port& port) {
  std::vector<int64_t> shape = array.shape;
  const size_t rank = port.shape ? port.shape->size() : shape.size();
  if (shape.size() == rank + 1) return {shape[0], {shape.begin() + 1, shape.end()}};
  const int64_t batch = port.shape && rank > 0 ? port.shape->front().extent : -1;
  if (shape.size() + 1 == rank && batch == 1) shape.insert(shape.begin(), 1);
  if (shape.size() != rank || batch < 1 || shape[0] % batch != 0) return {1, shape};
  const int64_t count = std::exchange(shape[0], batch) / batch;
  return {count, shape};
}

std::vector<Arrays> unstacked(const Arrays& arrays, const std::vector<onnx::Port>& ports, const Path& file) {
  std::vector<Arrays> frames;
  for (const onnx::Port& port : ports) {
    if (!arrays.contains(port.name) && (arrays.size() > 1 || ports.size() > 1)) {
      throw input_error("{} has no array '{}', which the model takes. It has {}.", file.string(), port.name,
                        join(arrays, ", ", [](const auto& entry) { return "'" + entry.first + "'"; }));
    }
    const Array& array = arrays.contains(port.name) ? arrays.at(port.name) : arrays.begin()->second;
    const auto [count, shape] = stacking_of(array, port);
    const size_t kept = std::min<size_t>(count, kMostCalibrationFrames);
    if (&port != ports.data() && kept != frames.size())
      throw input_error("the arrays of {} hold different numbers of frames", file.string());
    frames.resize(kept);
    const size_t bytes = checked_count(shape) * size_of(array.dtype);
    for (size_t each = 0; each < kept; ++each)
      frames[each][port.name] = {array.dtype, shape, array.bytes.substr(each * bytes, bytes)};
  }
  return frames;
}

}  // namespace

Json add_dataset(const std::string& name, const Path& source) {
  const Path folder = folder_for_dataset(name);
  if (fs::exists(folder))
    throw input_error("there is already a dataset '{}'. Remove it first, or choose another name.", name);
  const std::vector<Path> files = array_files(source);
  uintmax_t bytes = 0;
  bool has_numbers = false;
  for (const Path& file : files) {
    for (const auto& [key, array] : read_arrays(file)) has_numbers |= array.count() > 0;
    bytes += fs::file_size(file);
  }
  if (!has_numbers)
    throw input_error("{} holds no numbers, so the calibration set is empty", source.string());

  const Path pending = folder.parent_path() / (".adding-" + random_hex(12));
  const auto discard = [&] {
    std::error_code ignored;
    fs::remove_all(pending, ignored);
  };
  const ExitCleanup cleanup(discard);
  const Json description = {{"version", kDatasetVersion},
                            {"source", fs::absolute(source)},
                            {"files", files.size()},
                            {"bytes", bytes}};
  try {
    for (size_t each = 0; each < files.size(); ++each) {
      const MappedFile file(files[each]);
      write_file(pending / fmt::format("{:07}.{}", each, file.bytes().starts_with("PK") ? "npz" : "npy"),
                 file.bytes());
    }
    write_file(pending / kDatasetFile, dump_json(description, 2) + "\n");
    fs::rename(pending, folder);
  } catch (...) {
    discard();
    throw;
  }
  return description;
}

Json list_datasets() {
  std::map<std::string, Json> found;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(data_folder() / "datasets", absent)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && fs::exists(entry.path() / kDatasetFile))
      found[name] = read_dataset_description(entry.path());
  }
  Json list = Json::array();
  for (auto& [name, description] : found)
    list.push_back({{"name", name},
                    {"files", description["files"]},
                    {"bytes", description["bytes"]},
                    {"source", description["source"]}});
  return list;
}

void remove_dataset(const std::string& name) { fs::remove_all(dataset_folder(name)); }

Path dataset_folder(const std::string& name) {
  Path folder = folder_for_dataset(name);
  if (!fs::exists(folder))
    throw input_error("there is no dataset '{}'. Register it with `fusewright dataset add {} PATH`.", name,
                      name);
  return folder;
}

std::vector<Arrays> read_calibration_frames(const Path& source, const onnx::Model& model) {
  if (fs::is_directory(source) && fs::exists(source / kDatasetFile)) read_dataset_description(source);
  const std::vector<std::string> names = onnx::input_names(model);
  std::vector<onnx::Port> ports;
  for (const std::string& name : names)
    ports.push_back(*std::ranges::find(model.graph.inputs, name, &onnx::Port::name));
  std::vector<Arrays> frames;
  for (const Path& file : array_files(source)) {
    if (frames.size() >= kMostCalibrationFrames) break;
    for (Arrays& arrays : split_frames(read_arrays(file))) {
      if (arrays.empty()) continue;
      std::ranges::move(unstacked(with_names(std::move(arrays), names), ports, file),
                        std::back_inserter(frames));
    }
  }
  if (frames.empty())
    throw input_error("{} holds no frames, so the calibration set is empty", source.string());
  frames.resize(std::min(frames.size(), kMostCalibrationFrames));
  return frames;
}

}  // namespace fusewright
