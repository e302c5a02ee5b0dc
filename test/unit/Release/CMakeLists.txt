vtc_add_unit_test(ReleaseTests ReleaseTest.cpp LINK VTCCodeGenGPU)
