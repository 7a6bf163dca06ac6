# How each target is compiled, and for which instruction sets.

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "neurocensus needs GCC or Clang for their vector extensions, but the "
    "compiler is ${CMAKE_CXX_COMPILER_ID}. On Windows, use clang-cl.")
endif()

# Fused multiply-adds round differently, so results would depend on the processor.
set(arithmetic_flags -ffp-contract=off -fno-math-errno)
if(CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")
  list(TRANSFORM arithmetic_flags PREPEND /clang:)
  set(warning_flags /W4)  # clang-cl takes -Wall to mean every warning there is.
else()
  set(warning_flags -Wall -Wextra)
endif()

# Ask the compiler, as the sources do: the host's processor need not be the target's.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" NEUROCENSUS_X86_64)
set(instruction_sets baseline)
if(NEUROCENSUS_X86_64)
  list(APPEND instruction_sets avx2 avx512)
endif()
set(flags_baseline "")
set(flags_avx2 -mavx2)
set(flags_avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl)

function(neurocensus_configure target)
  target_compile_features(${target} PUBLIC cxx_std_17)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
    PRIVATE ${PROJECT_SOURCE_DIR}/cpp/src)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE ${arithmetic_flags} ${warning_flags}
    $<$<BOOL:${NEUROCENSUS_WERROR}>:-Werror>)
endfunction()
