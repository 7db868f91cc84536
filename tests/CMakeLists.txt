find_package(doctest REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests EXCLUDE_FROM_ALL ${unit_sources})
target_link_libraries(unit_tests PRIVATE oomcast_cli oomcast_skeleton doctest::doctest)
set_source_files_properties(unit/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(unit_tests PRIVATE -O0) # for build time; what they test stays optimised
target_compile_definitions(unit_tests PRIVATE FORMAT_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/data/formats")
# The unit tests simulate days of samples, which takes over a minute if the analysis is at -O0.
target_compile_options(oomcast_analysis PRIVATE $<$<CONFIG:Dev>:-O2>)

add_executable(puppet live/puppet.cpp)
target_link_libraries(puppet PRIVATE Threads::Threads)
# The tests know its memory to the page, so no sanitizer may add to that.
target_compile_options(puppet PRIVATE -fno-sanitize=all)
target_link_options(puppet PRIVATE -fno-sanitize=all)

add_executable(derive evaluation/derive.cpp)
target_link_libraries(derive PRIVATE oomcast_analysis oomcast_storage)

add_executable(simulate_run live/report/simulate_run.cpp)
target_link_libraries(simulate_run PRIVATE oomcast_analysis oomcast_storage)

add_executable(take_census live/census/take_census.cpp)
target_link_libraries(take_census PRIVATE oomcast_analysis oomcast_exporters oomcast_sources
                                          oomcast_skeleton)

add_library(keeper SHARED live/census/keeper.cpp)
target_link_options(keeper PRIVATE -s)
set_target_properties(keeper PROPERTIES CXX_VISIBILITY_PRESET hidden)
add_dependencies(take_census keeper)

add_executable(loops bench/loops.cpp)
add_executable(toggle_hooks bench/toggle_hooks.cpp)
target_link_libraries(toggle_hooks PRIVATE oomcast_sources oomcast_skeleton)

# Built with clang by scripts/test-deep.sh, from the parsers alone. Their sources are compiled in
# only then, so that clang-tidy sees each file once.
set(parsers base/file base/text base/units model/cgroup_ids analysis/track/placement sources/cgroupfs/mount
            sources/procfs/command_line sources/procfs/counters sources/procfs/task_files
            sources/procfs/maps sources/procfs/shared_mappings
            sources/procfs/environment sources/killers/settings
            storage/frames storage/history_payload storage/recording storage/sample_deltas
            storage/version_1)
list(TRANSFORM parsers REPLACE "(.+)" "../agent/\\1.cpp")
file(GLOB curve_parsers CONFIGURE_DEPENDS ../agent/sources/curves/*.cpp)
add_executable(fuzz EXCLUDE_FROM_ALL fuzz.cpp)
if(OOMCAST_SANITIZE MATCHES fuzzer)
  target_sources(fuzz PRIVATE ${parsers} ${curve_parsers})
endif()
target_include_directories(fuzz PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz PRIVATE fmt::fmt tl::expected PkgConfig::zstd ZLIB::ZLIB
                                   nlohmann_json::nlohmann_json ${CSV_LIBRARY})
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

add_executable(fuzz_census EXCLUDE_FROM_ALL live/census/fuzz_census.cpp)
target_link_libraries(fuzz_census PRIVATE oomcast_sources oomcast_skeleton)
target_link_options(fuzz_census PRIVATE -fsanitize=fuzzer)

include(Suites.cmake)
