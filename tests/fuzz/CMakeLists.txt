# Only the readers and what they call are instrumented and linked, which keeps this build short.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB sources CONFIGURE_DEPENDS ${src}/base/*.cpp ${src}/ir/*.cpp ${src}/import/npz/*.cpp ${src}/import/onnx/*.cpp
     ${src}/import/ops/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(json|version)\\.cpp$")
add_library(fuzzed_readers STATIC ${sources} ${src}/support/encoding.cpp ${src}/support/zip.cpp
            ${src}/support/archive_writer.cpp)
target_include_directories(fuzzed_readers PUBLIC ${src})
target_compile_options(fuzzed_readers PUBLIC -fsanitize=address,fuzzer-no-link -D_GLIBCXX_ASSERTIONS)
target_link_libraries(fuzzed_readers PUBLIC deps::archive -fsanitize=address,fuzzer)

add_custom_target(fuzzers)
foreach(format IN ITEMS npy onnx)
  add_executable(fuzz_${format} ${format}/target.cpp)
  target_link_libraries(fuzz_${format} PRIVATE fuzzed_readers)
  add_dependencies(fuzzers fuzz_${format})
endforeach()

file(GLOB engine_sources CONFIGURE_DEPENDS ${src}/base/*.cpp ${src}/driver/cuda.cpp ${src}/driver/hardware.cpp)
list(FILTER engine_sources EXCLUDE REGEX "/version\\.cpp$")
add_executable(fuzz_engine engine/target.cpp ${engine_sources} ${src}/package/engine_captures.cpp
               ${src}/runtime/manifest.cpp ${src}/support/archive_writer.cpp)
target_include_directories(fuzz_engine PRIVATE ${src})
target_compile_options(fuzz_engine PRIVATE -fsanitize=address,fuzzer-no-link -D_GLIBCXX_ASSERTIONS)
target_link_libraries(fuzz_engine PRIVATE deps::archive -fsanitize=address,fuzzer)
add_dependencies(fuzzers fuzz_engine)
