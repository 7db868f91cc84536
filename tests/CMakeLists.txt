find_package(doctest REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests EXCLUDE_FROM_ALL ${unit_sources})
target_link_libraries(unit_tests PRIVATE oomcast_commands doctest::doctest)
target_compile_definitions(unit_tests PRIVATE FORMAT_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/replay/formats")

add_executable(puppet live/puppet.cpp)
target_link_libraries(puppet PRIVATE Threads::Threads)

add_executable(derive evaluation/derive.cpp)
target_link_libraries(derive PRIVATE oomcast_analysis oomcast_storage)

add_executable(simulate_run report/simulate_run.cpp)
target_link_libraries(simulate_run PRIVATE oomcast_analysis oomcast_storage)

add_executable(loops bench/loops.cpp)
