# Runs at install time, since `cmake --install --prefix` and CPack choose the prefix only then.
# Installs the unit, with its paths filled in, and the config file.

cmake_policy(VERSION 3.22)

get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
string(REGEX REPLACE "/$" "" prefix "${prefix}")
set(config_folder "${prefix}/etc")
if(prefix STREQUAL "/usr")
  set(config_folder /etc)
endif()
set(config "${config_folder}/oomcast.toml")

# Not configure_file: it would take the system call groups, such as @privileged, for variables.
file(READ "${CMAKE_CURRENT_LIST_DIR}/oomcast.service.in" unit)
string(REPLACE "@prefix@" "${prefix}" unit "${unit}")
string(REPLACE "@config@" "${config}" unit "${unit}")
set(unit_file "${prefix}/lib/systemd/system/oomcast.service")
message(STATUS "Installing: $ENV{DESTDIR}${unit_file}")
file(WRITE "$ENV{DESTDIR}${unit_file}" "${unit}")
file(CHMOD "$ENV{DESTDIR}${unit_file}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${unit_file}")

if(EXISTS "$ENV{DESTDIR}${config}")
  message(STATUS "Keeping: $ENV{DESTDIR}${config}")
else()
  file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/oomcast.toml" DESTINATION "${config_folder}"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
endif()
