# Target oomcast-static: one file to copy to a cluster.
#
# Debian has no static prometheus-cpp, nor all that libcurl needs. So the sources in `left_out` are
# not linked, and OOMCAST_WITHOUT_HTTP makes main.cpp do without the agent command and the HTTP
# client, and post to a webhook with the curl program. All other objects are those of oomcast, so only main.cpp is compiled twice.

set(left_out agent/cli/agent.cpp agent/net/http_client agent/sources/kubernetes/ exporters/http/
             exporters/prometheus/)
list(JOIN left_out | left_out)
file(GLOB_RECURSE left_out_sources RELATIVE ${PROJECT_SOURCE_DIR} agent/*.cpp exporters/*.cpp)
list(FILTER left_out_sources INCLUDE REGEX "^(${left_out})")
set_source_files_properties(${left_out_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
get_property(objects GLOBAL PROPERTY oomcast_objects)
list(TRANSFORM objects REPLACE ".+" "$<FILTER:\\0,EXCLUDE,[.]dir/([.]/)?(${left_out})>")

add_executable(oomcast-static EXCLUDE_FROM_ALL agent/main.cpp agent/static/fmt.cpp ${objects})
add_dependencies(oomcast-static oomcast_cli)
target_compile_definitions(oomcast-static PRIVATE OOMCAST_WITHOUT_HTTP)
target_include_directories(oomcast-static PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(oomcast-static PRIVATE tl::expected bpf csv elf zstd z)
target_link_options(oomcast-static PRIVATE -static -s -Wl,--gc-sections)
