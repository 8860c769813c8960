# Included in Enzyme's project, whose target is named by PLUGIN. It changes nothing that Enzyme does.

function(build_faster)
  # Enzyme reaches into some of these with `#define private public`, which would come too late.
  target_compile_options(${PLUGIN} PRIVATE -fno-access-control)
  target_precompile_headers(${PLUGIN} PRIVATE
    <llvm/Analysis/PostDominators.h> <llvm/Analysis/ValueTracking.h> <llvm/IR/DebugInfoMetadata.h>
    <llvm/IR/InstVisitor.h> <llvm/IR/IntrinsicsAMDGPU.h> <llvm/IR/IntrinsicsNVPTX.h> <llvm/IR/IntrinsicsX86.h>
    <llvm/Passes/PassBuilder.h> <llvm/Transforms/Utils/BasicBlockUtils.h> <llvm/Transforms/Utils/Cloning.h>
    <llvm/Transforms/Utils/ScalarEvolutionExpander.h>)

  # Optimising these tables of rules takes a quarter of the build, and little time is spent in them.
  # They are linked last, so that the other files' copies of inline functions are the ones kept.
  get_target_property(tables ${PLUGIN} SOURCES)
  set(others ${tables})
  list(FILTER tables INCLUDE REGEX "CallDerivatives.cpp$")
  list(FILTER others EXCLUDE REGEX "CallDerivatives.cpp$")
  set_property(TARGET ${PLUGIN} PROPERTY SOURCES ${others} ${tables})
  set_source_files_properties("${CMAKE_SOURCE_DIR}/Enzyme/CallDerivatives.cpp" TARGET_DIRECTORY ${PLUGIN}
    PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
endfunction()

if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
  cmake_language(DEFER CALL build_faster)
endif()
