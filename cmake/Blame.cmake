# The stack probes and their loader: target oomcast_blame. They are an object of their own, so that
# nothing of them is loaded outside a capture.

pkg_check_modules(libelf REQUIRED IMPORTED_TARGET libelf)
file(GLOB blame_probes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bpf/blame/*)

add_custom_command(
  OUTPUT ${generated}/blame.skel.h
  COMMAND ${BPF_CLANG} -target bpf -g -O2 -Wall -Werror -D__TARGET_ARCH_${bpf_arch}
          ${bpf_includes} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -c ${PROJECT_SOURCE_DIR}/bpf/blame/blame.bpf.c -o blame.bpf.o
  COMMAND ${BPF_STRIP} -g blame.bpf.o
  COMMAND ${BPFTOOL} gen skeleton blame.bpf.o name blame_bpf > blame.skel.h.new
  COMMAND ${CMAKE_COMMAND} -E rename blame.skel.h.new blame.skel.h
  WORKING_DIRECTORY ${generated}
  DEPENDS ${blame_probes}
  COMMENT "Building the stack probes"
  VERBATIM)
add_custom_target(oomcast_blame_header DEPENDS ${generated}/blame.skel.h)
add_dependencies(oomcast_skeleton_header oomcast_blame_header)

oomcast_library(blame agent/blame
                PUBLIC oomcast_base oomcast_model
                PRIVATE oomcast_skeleton PkgConfig::libelf Threads::Threads)
