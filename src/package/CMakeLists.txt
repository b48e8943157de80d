fusewright_layer(package USES import plan runtime toolchain LIBRARIES deps::archive EXCLUDE "/engine_demo/")
file(GLOB support_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/fusewright/_module/*.py)
fusewright_embed(fusewright_package module_support_files BASE ${PROJECT_SOURCE_DIR}/python/fusewright/_module
                 FILES ${support_files})

# What every engine carries beside its own kernels and weights.
add_executable(fusewright_inference_demo engine_demo/main.cpp)
target_link_libraries(fusewright_inference_demo PRIVATE fusewright_runtime fusewright_import fusewright_instruments)
target_link_options(fusewright_inference_demo PRIVATE -s)
fusewright_embed(fusewright_package engine_support_files BASE ${PROJECT_SOURCE_DIR}/src/runtime/api
                 FILES ${PROJECT_SOURCE_DIR}/src/runtime/api/fusewright_engine.h
                       ${PROJECT_SOURCE_DIR}/src/runtime/api/FusewrightEngineConfig.cmake
                       ${PROJECT_BINARY_DIR}/src/runtime/libfusewright_engine.so
                       ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fusewright_inference_demo)
add_dependencies(fusewright_package fusewright_engine fusewright_inference_demo)
