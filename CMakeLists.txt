cmake_minimum_required(VERSION 3.22)
project(oomcast VERSION 0.1.0 LANGUAGES CXX)

option(OOMCAST_TESTS "Build the unit tests and the live tests' helper" OFF)
option(OOMCAST_WERROR "Treat compiler warnings as errors" OFF)
set(OOMCAST_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# No fused multiply-add: a replay must give the same numbers on every machine.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
if(OOMCAST_WERROR)
  add_compile_options(-Werror)
endif()
if(OOMCAST_SANITIZE)
  add_compile_options(-fsanitize=${OOMCAST_SANITIZE} -fno-sanitize-recover=all
                      -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${OOMCAST_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tl-expected REQUIRED)
find_package(tomlplusplus REQUIRED) # used header-only, as is spdlog, for the static binary
find_library(CSV_LIBRARY csv REQUIRED) # libcsv, which has no pkg-config file
find_path(PROTOZERO_HEADERS protozero/pbf_reader.hpp REQUIRED)
find_path(BOOST_HEADERS boost/crc.hpp REQUIRED) # for CRC-32C, which zlib lacks
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(gnutls REQUIRED IMPORTED_TARGET gnutls)
pkg_check_modules(libbpf REQUIRED IMPORTED_TARGET libbpf>=1.0)
pkg_check_modules(libelf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
include(cmake/Probes.cmake)

# One library for each folder. Its include path is a tree of symbolic links to its own folder and
# those of the libraries that it links, so an include of any other folder does not compile.
function(oomcast_library name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
  add_library(oomcast_${name} STATIC ${sources})
  set_target_properties(oomcast_${name} PROPERTIES LINKER_LANGUAGE CXX)
  set_property(GLOBAL APPEND PROPERTY oomcast_objects $<TARGET_OBJECTS:oomcast_${name}>)
  oomcast_expose(oomcast_${name} PUBLIC ${folder})
  target_link_libraries(oomcast_${name} ${ARGN})
endfunction()

function(oomcast_expose target scope folder)
  set(view ${PROJECT_BINARY_DIR}/include/${target})
  get_filename_component(parent ${view}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
  target_include_directories(${target} ${scope} ${view})
endfunction()

oomcast_expose(oomcast_skeleton INTERFACE bpf)
oomcast_library(base agent/base PUBLIC fmt::fmt tl::expected
                PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog_header_only)
oomcast_library(model agent/model PRIVATE oomcast_base)
oomcast_library(net agent/net PUBLIC oomcast_base PRIVATE PkgConfig::curl)
oomcast_library(analysis agent/analysis PUBLIC oomcast_base oomcast_model)
oomcast_library(sources agent/sources
                PUBLIC oomcast_base oomcast_model oomcast_net Threads::Threads
                PRIVATE oomcast_skeleton PkgConfig::libelf nlohmann_json::nlohmann_json
                        ${CSV_LIBRARY} ZLIB::ZLIB)
target_include_directories(oomcast_sources SYSTEM PRIVATE ${PROTOZERO_HEADERS} ${BOOST_HEADERS})
oomcast_library(storage agent/storage
                PUBLIC oomcast_base oomcast_model PRIVATE PkgConfig::zstd ZLIB::ZLIB)
oomcast_library(exporters exporters
                PUBLIC oomcast_base oomcast_model
                PRIVATE nlohmann_json::nlohmann_json PkgConfig::gnutls PkgConfig::microhttpd
                        PkgConfig::prometheus ZLIB::ZLIB)
oomcast_library(monitor agent/monitor
                PUBLIC oomcast_analysis oomcast_exporters oomcast_sources oomcast_storage)
oomcast_library(launch agent/launch PUBLIC oomcast_monitor)
oomcast_library(doctor agent/doctor PUBLIC oomcast_launch)
oomcast_library(report agent/report PUBLIC oomcast_monitor)
oomcast_library(top agent/top PUBLIC oomcast_monitor)
oomcast_library(cli agent/cli PUBLIC oomcast_doctor oomcast_launch oomcast_report oomcast_top
                PRIVATE CLI11::CLI11)
foreach(target oomcast_cli oomcast_report)
  target_compile_definitions(${target} PRIVATE OOMCAST_VERSION="${PROJECT_VERSION}")
endforeach()
include(cmake/Report.cmake)

add_executable(oomcast agent/main.cpp)
target_link_libraries(oomcast PRIVATE oomcast_cli)
include(cmake/Static.cmake)

include(cmake/Manual.cmake)
include(cmake/Packaging.cmake OPTIONAL)

if(OOMCAST_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
