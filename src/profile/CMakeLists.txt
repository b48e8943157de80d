fusewright_require_header(protozero/pbf_reader.hpp)
fusewright_layer(profile USES measure passes support LIBRARIES deps::archive EXCLUDE "/injection/")

# The CUDA driver loads this into a program whose kernels are to be timed.
add_library(kernel_timer MODULE injection/kernel_timer.cpp)
target_link_libraries(kernel_timer PRIVATE fusewright_instruments)
target_link_options(kernel_timer PRIVATE -s -Wl,--exclude-libs,ALL)
fusewright_embed(fusewright_profile injection_files BASE ${CMAKE_CURRENT_BINARY_DIR}
                 FILES ${CMAKE_CURRENT_BINARY_DIR}/libkernel_timer.so)
add_dependencies(fusewright_profile kernel_timer)
