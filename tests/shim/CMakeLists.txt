# The kernels that it loads are built with the sanitizers, whose run time must be in the program from its start.
add_executable(check_cuda_on_host check_cuda_on_host.cpp)
target_link_libraries(check_cuda_on_host PRIVATE fusewright_import fusewright_tune)
target_link_options(check_cuda_on_host PRIVATE -fsanitize=address)

add_executable(check_triton_compiles check_triton_compiles.cpp)
target_link_libraries(check_triton_compiles PRIVATE fusewright_import fusewright_tune)

add_executable(time_schedules ${PROJECT_SOURCE_DIR}/benchmarks/schedules.cpp)
target_link_libraries(time_schedules PRIVATE fusewright_pipeline)

add_executable(plan_for_hopper ${PROJECT_SOURCE_DIR}/benchmarks/plan_for_hopper.cpp)
target_link_libraries(plan_for_hopper PRIVATE fusewright_pipeline)

add_executable(run_cuda_on_host run_cuda_on_host.cpp)
target_link_libraries(run_cuda_on_host PRIVATE fusewright_pipeline)
target_link_options(run_cuda_on_host PRIVATE -fsanitize=address)
