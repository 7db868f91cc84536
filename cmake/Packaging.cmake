# What `cmake --install` installs, and the .deb that `cpack` makes of it.

set(packaging ${PROJECT_SOURCE_DIR}/packaging)

install(TARGETS oomcast DESTINATION bin)
install(SCRIPT ${packaging}/install-service.cmake)
install(FILES ${packaging}/oomcast.sysusers DESTINATION lib/sysusers.d RENAME oomcast.conf)
install(FILES CHANGELOG.md DESTINATION share/doc/oomcast)
install(DIRECTORY docs/ DESTINATION share/doc/oomcast FILES_MATCHING PATTERN *.md)
install(FILES LICENSE DESTINATION share/doc/oomcast RENAME copyright)
install(FILES bpf/LICENSE DESTINATION share/doc/oomcast/licences RENAME oomcast-probes)
install(PROGRAMS ${packaging}/slurm-epilog.sh DESTINATION share/oomcast)
# The demo, in the same folders as in the checkout.
install(FILES scripts/demo.py scripts/cgroups.py DESTINATION share/oomcast/scripts)
install(FILES examples/leaky_job.py DESTINATION share/oomcast/examples)
install(FILES dashboards/alerts.yaml dashboards/recording.yaml dashboards/fleet.json
              dashboards/job.json dashboards/alertmanager.yaml
        DESTINATION share/oomcast/dashboards)
# The licences of the libraries that are compiled into the program, and of libcsv.
foreach(package libcli11-dev libcsv-dev libexpected-dev libjs-dygraphs libprotozero-dev
                libspdlog-dev libtomlplusplus-dev nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/oomcast/licences
          RENAME ${package} OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "oomcast" CACHE STRING "The package's maintainer, as Name <address>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "forecasts OOM kills of training jobs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "An eBPF node agent that tells when a training job will run out of memory,
which process will die, why its memory grows and what to change.
It serves Prometheus metrics and a JSON API.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers (>= 1.52), systemd | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(name conffiles postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${packaging}/debian/${name})
endforeach()
include(CPack)
