cmake_minimum_required(VERSION 3.21)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(neurocensus VERSION ${version} LANGUAGES CXX)

option(NEUROCENSUS_WERROR "Treat compiler warnings as errors" OFF)
option(NEUROCENSUS_TESTS "Build the C++ tests (needs doctest)" OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  # Prefer the Eigen named in build-system.requires to the system's.
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
    "import importlib.metadata as m; print(m.distribution('cmeel-eigen').locate_file('cmeel.prefix'))"
    OUTPUT_VARIABLE eigen_prefix OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  list(PREPEND CMAKE_PREFIX_PATH "${eigen_prefix}")
endif()
find_package(Eigen3 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

function(neurocensus_configure target)
  target_compile_features(${target} PUBLIC cxx_std_17)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
    PRIVATE ${PROJECT_SOURCE_DIR}/cpp/src)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  # Fused multiply-adds round differently, so results would depend on the processor.
  target_compile_options(${target} PRIVATE -ffp-contract=off -fno-math-errno -Wall -Wextra
    $<$<BOOL:${NEUROCENSUS_WERROR}>:-Werror>)
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/src/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS cpp/src/kernels/*.cpp)
list(REMOVE_ITEM sources ${kernel_sources})
add_library(neurocensus STATIC ${sources})
add_library(neurocensus::neurocensus ALIAS neurocensus)
neurocensus_configure(neurocensus)
target_link_libraries(neurocensus PRIVATE OpenMP::OpenMP_CXX $<BUILD_INTERFACE:Eigen3::Eigen>)
# Eigen's own threads and vector code would make rounding depend on the machine.
target_compile_definitions(neurocensus PRIVATE EIGEN_DONT_PARALLELIZE EIGEN_DONT_VECTORIZE)

# The kernels are compiled once for each instruction set, and chosen at run time.
set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
endif()
set(flags_avx2 -mavx2)
set(flags_avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl)
if(kernel_sources)
  foreach(set IN LISTS instruction_sets)
    add_library(neurocensus_${set} OBJECT ${kernel_sources})
    neurocensus_configure(neurocensus_${set})
    target_compile_options(neurocensus_${set} PRIVATE ${flags_${set}})
    target_sources(neurocensus PRIVATE $<TARGET_OBJECTS:neurocensus_${set}>)
  endforeach()
endif()

if(SKBUILD)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  neurocensus_configure(_core)
  target_link_libraries(_core PRIVATE neurocensus)
  install(TARGETS _core DESTINATION neurocensus COMPONENT python)
endif()

if(NEUROCENSUS_TESTS)
  enable_testing()
  find_package(doctest REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
  add_executable(neurocensus_tests ${test_sources})
  neurocensus_configure(neurocensus_tests)
  target_link_libraries(neurocensus_tests PRIVATE neurocensus doctest::doctest)
  add_test(NAME core COMMAND neurocensus_tests)
endif()
