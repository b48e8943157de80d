#pragma once

// Calibration data. A registered dataset is a folder under the user's data folder, with copies of its files
// and a versioned dataset.json.

#include <string>
#include <vector>

#include "base/array.h"
#include "base/files.h"
#include "base/json_fwd.h"
#include "import/onnx/model.h"

namespace fusewright {

inline constexpr int kDatasetVersion = 1;
inline constexpr size_t kMostCalibrationFrames = 512;

// `source` is an .npz or .npy file, or a folder of them. Gives the dataset's description.
Json add_dataset(const std::string& name, const Path& source);
Json list_datasets();
void remove_dataset(const std::string& name);

// Throws an input error if there is no such dataset.
Path dataset_folder(const std::string& name);

// The first frames of a dataset's folder, or of files as add_dataset takes them, named and cut to the model's
// inputs: a file may stack several frames along its first dimension.
std::vector<Arrays> read_calibration_frames(const Path& source, const onnx::Model& model);

}  // namespace fusewright
