# A project of its own, which uses neurocensus as any other would.
cmake_minimum_required(VERSION 3.21)
project(neurocensus_examples LANGUAGES CXX)

set(NEUROCENSUS_SOURCE "" CACHE PATH "A checkout to build, in place of an installed library")
if(NEUROCENSUS_SOURCE)
  add_subdirectory(${NEUROCENSUS_SOURCE} neurocensus)
else()
  find_package(neurocensus 0.1 CONFIG REQUIRED)
endif()

add_executable(cluster_file cluster_file.cpp)
target_link_libraries(cluster_file PRIVATE neurocensus::neurocensus)
