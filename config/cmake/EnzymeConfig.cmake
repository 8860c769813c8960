# find_package(Enzyme). It defines the targets now, and sets up the project's own once all are known.

if(CMAKE_VERSION VERSION_LESS 3.25)
  set(Enzyme_FOUND FALSE)
  set(Enzyme_NOT_FOUND_MESSAGE "Enzyme needs CMake 3.25 or later")
  return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.25...4.4)
include("${CMAKE_CURRENT_LIST_DIR}/EnzymeInstallation.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/EnzymeProject.cmake" NO_POLICY_SCOPE)
set_property(GLOBAL PROPERTY _ENZYME_PROGRAM "${Enzyme_CONFIG_PROGRAM}")
_enzyme_describe_toolchain(_enzyme_code)
cmake_language(EVAL CODE "${_enzyme_code}")
unset(_enzyme_code)

# The names after the first are those of upstream's package.
set(Enzyme_LIBRARIES
  Enzyme::Enzyme ClangEnzymeFlags LLDEnzymeFlags LLDEnzymeAssumeUnknownNoFree LLDEnzymeLooseTypeFlags
  LLDEnzymePrintTypeFlags LLDEnzymePrintFlags LLDEnzymeNoStrictAliasingFlags)
if(NOT TARGET Enzyme::Enzyme)
  _enzyme_add_targets(${Enzyme_LIBRARIES})
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _enzyme_set_up_project)
endif()
cmake_policy(POP)
