#pragma once

// NumPy's .npy and .npz files. NumPy has no bfloat16 or float8, so such an array is a record with one field
// that is named after its type, as in [('bfloat16', '<u2')].

#include <string_view>

#include "base/array.h"
#include "base/files.h"

namespace fusewright {

// Takes either byte order and either memory order. Throws an input error that names `origin`.
Array parse_npy(std::string_view bytes, std::string_view origin);
std::string npy_bytes(const Array& array);

// An .npz, compressed or not, or an .npy, whose one array is named "arr_0".
Arrays read_arrays(const Path& path);
std::string npz_bytes(const Arrays& arrays);

// One file may hold several frames. The first has plain names, and the next is "frame1/NAME".
std::vector<Arrays> split_frames(Arrays arrays);
Arrays join_frames(std::vector<Arrays> frames);

// Renames NumPy's "arr_0", "arr_1"... to the names in those positions.
Arrays with_names(Arrays arrays, const std::vector<std::string>& names);

// Of the names, types, shapes and values, however they were stored.
std::string arrays_checksum(const std::vector<Arrays>& frames);

}  // namespace fusewright
