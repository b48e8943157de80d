# The timer and the comparison are built once and used twice: linked into the program, and as a shared
# library that the Python host loads.
file(GLOB instrument_sources CONFIGURE_DEPENDS *.cpp)
add_library(fusewright_instruments STATIC ${instrument_sources})
target_link_libraries(fusewright_instruments PUBLIC fusewright_toolchain)
file(GLOB device_sources CONFIGURE_DEPENDS device/*)
fusewright_embed(fusewright_instruments instrument_device_files BASE ${CMAKE_CURRENT_SOURCE_DIR}/device
                 FILES ${device_sources})

file(GLOB library_sources CONFIGURE_DEPENDS library/*.cpp)
add_library(instruments MODULE ${library_sources})
target_link_libraries(instruments PRIVATE fusewright_instruments)
target_link_options(instruments PRIVATE -s -Wl,--exclude-libs,ALL)

fusewright_layer(measure USES instruments EXCLUDE "/measure/(library/)?[^/]*$")
file(GLOB_RECURSE python_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/fusewright/*.py)
fusewright_embed(fusewright_measure python_host_files BASE ${PROJECT_SOURCE_DIR}/python
                 FILES ${python_files} ${CMAKE_CURRENT_BINARY_DIR}/libinstruments.so)
add_dependencies(fusewright_measure instruments)
