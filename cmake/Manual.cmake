# The man page and the shell completions, which the program itself prints.

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "No man page or completions: oomcast cannot run on this machine")
  return()
endif()

include(GNUInstallDirs)
set(manual ${PROJECT_BINARY_DIR}/manual)
add_custom_command(
  TARGET oomcast POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E make_directory ${manual}
  COMMAND oomcast man > ${manual}/oomcast.1
  COMMAND oomcast completion bash > ${manual}/oomcast
  COMMAND oomcast completion zsh > ${manual}/_oomcast
  COMMAND oomcast completion fish > ${manual}/oomcast.fish
  VERBATIM)

function(install_manual file folder)
  install(FILES ${manual}/${file} DESTINATION "${folder}" COMPONENT manual)
endfunction()

install_manual(oomcast.1 ${CMAKE_INSTALL_MANDIR}/man1)
install_manual(oomcast ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install_manual(oomcast.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
# Under /usr, Debian's zsh looks in a folder of its own. The prefix is known only when installing.
install(CODE [[
  set(zsh_folder site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES "/usr$" AND EXISTS /etc/debian_version)
    set(zsh_folder vendor-completions)
  endif()]] COMPONENT manual)
install_manual(_oomcast "${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder}")
