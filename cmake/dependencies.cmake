# Libraries from the system's packages, linked statically. scripts/system-packages.txt names them.

set(FUSEWRIGHT_INSTALL_HINT "Run scripts/install-system-packages, which installs everything the build needs.")

function(fusewright_require_header header)
  string(MAKE_C_IDENTIFIER "HEADER_${header}" found)
  find_path(${found} ${header})
  if(NOT ${found})
    message(FATAL_ERROR "<${header}> was not found. ${FUSEWRIGHT_INSTALL_HINT}")
  endif()
endfunction()

# fusewright_static_library(NAME archive...) defines deps::NAME from lib<archive>.a files, in link order.
function(fusewright_static_library name)
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  foreach(archive IN LISTS ARGN)
    find_library(ARCHIVE_${archive} lib${archive}.a)
    if(NOT ARCHIVE_${archive})
      message(FATAL_ERROR "lib${archive}.a was not found. ${FUSEWRIGHT_INSTALL_HINT}")
    endif()
    target_link_libraries(deps::${name} INTERFACE ${ARCHIVE_${archive}})
  endforeach()
endfunction()

foreach(header IN ITEMS archive.h CLI/CLI.hpp fmt/core.h nlohmann/json.hpp toml++/toml.h xxhash.h)
  fusewright_require_header(${header})
endforeach()

fusewright_static_library(archive archive nettle acl lzma zstd lz4 bz2 z)
find_package(Threads REQUIRED)
