# Every suite as a CTest test with a label.
#
# Test cgroups are children of the caller's own, and are removed. On cgroup v2 a cgroup with
# processes cannot give its children limits, so the tests move those processes to a child meanwhile.

set(skip_status 77) # of a suite in which nothing failed but something was skipped
set(as_root ${PROJECT_SOURCE_DIR}/scripts/as-root.sh)
set(python env OOMCAST_BUILD=${PROJECT_BINARY_DIR} OOMCAST_SKIP_STATUS=${skip_status}
           /usr/bin/python3 -B)
set(pytest ${python} -m pytest --durations=5)

# The arguments after `label` are those of add_test.
function(oomcast_suite name label)
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE ${skip_status}
                                          TIMEOUT 86400)
endfunction()

# The suites that only compute run side by side.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
oomcast_suite(unit-build unit COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR}
                                      --target unit_tests --parallel ${cores})
set_tests_properties(unit-build PROPERTIES FIXTURES_SETUP unit_tests)
oomcast_suite(unit unit COMMAND $<TARGET_FILE:unit_tests>)
set_tests_properties(unit PROPERTIES FIXTURES_REQUIRED unit_tests)

set(rule_tests test_rules.py test_fleet_rules.py test_dashboards.py test_drawn_dashboards.py)
list(TRANSFORM rule_tests PREPEND tests/deploy/monitoring/)
list(TRANSFORM rule_tests PREPEND --ignore= OUTPUT_VARIABLE without_rule_tests)
oomcast_suite(replay evaluation COMMAND ${pytest} tests/evaluation)
oomcast_suite(rules deploy COMMAND ${pytest} ${rule_tests})
oomcast_suite(output live COMMAND ${as_root} ${pytest} tests/live -m "output and not slow")

# Those that watch real processes in real time have the machine to themselves.
oomcast_suite(live live COMMAND ${as_root} ${pytest} tests/live -m "not slow and not output")
oomcast_suite(deploy deploy COMMAND ${as_root} ${pytest} tests/deploy ${without_rule_tests}
                                    --ignore=tests/deploy/cluster)
oomcast_suite(vm vm COMMAND ${as_root} ${python} tests/vm/run.py --quick)
set_tests_properties(live deploy vm PROPERTIES RUN_SERIAL ON)

# Outside CI: these exist only with `ctest -C Manual`. Each script installs and builds what it needs.
function(oomcast_manual_suite name label script)
  oomcast_suite(${name} ${label} CONFIGURATIONS Manual COMMAND env OOMCAST_SKIP_STATUS=${skip_status}
                ${PROJECT_SOURCE_DIR}/scripts/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
endfunction()

oomcast_manual_suite(accuracy accuracy evaluate.sh)
oomcast_manual_suite(leaks accuracy evaluate-leaks.sh --remedies)
oomcast_manual_suite(slow slow test-slow.sh)
oomcast_manual_suite(bench bench bench.sh)
# It needs Debian 12 on x86-64. OOMCAST_IMAGE_ARCHIVE names a saved image, to skip building one.
oomcast_manual_suite(cluster cluster test-cluster.sh)
foreach(check kernels platforms memory fuzz threads)
  oomcast_manual_suite(deep-${check} deep test-deep.sh ${check})
endforeach()
