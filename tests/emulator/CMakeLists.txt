# The same kernels for the host's compiler. Headers here come before those of the same name in csrc/.
add_gpu_library(kernels_cuda_emulated CXX runtime.cpp fibres.cpp)
set_source_files_properties(fibres.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(kernels_cuda_emulated BEFORE PRIVATE .)
target_compile_options(kernels_cuda_emulated PRIVATE -O2 -fno-strict-aliasing -Wno-unknown-pragmas)
