cmake_minimum_required(VERSION 3.21)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(neurocensus VERSION ${version} LANGUAGES CXX)

option(NEUROCENSUS_WERROR "Treat compiler warnings as errors" OFF)
option(NEUROCENSUS_TESTS "Build the C++ tests (needs doctest)" OFF)
option(NEUROCENSUS_INSTALL "Install the C++ library and its headers" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# A project that includes this one may itself be built by scikit-build.
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  set(python_module ON)
else()
  set(python_module OFF)
endif()

if(python_module)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  # Prefer the Eigen named in build-system.requires to the system's.
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
    "import importlib.metadata as m; print(m.distribution('cmeel-eigen').locate_file('cmeel.prefix'))"
    OUTPUT_VARIABLE eigen_prefix OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  list(PREPEND CMAKE_PREFIX_PATH "${eigen_prefix}")
endif()
find_package(Eigen3 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

include(cmake/compiler.cmake)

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
foreach(set IN LISTS instruction_sets)
  add_library(neurocensus_${set} OBJECT ${kernel_sources})
  neurocensus_configure(neurocensus_${set})
  target_compile_options(neurocensus_${set} PRIVATE ${flags_${set}})
  target_sources(neurocensus PRIVATE $<TARGET_OBJECTS:neurocensus_${set}>)
endforeach()

if(NEUROCENSUS_INSTALL)
  include(cmake/install.cmake)
endif()

if(python_module)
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
