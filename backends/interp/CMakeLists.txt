file(GLOB sources CONFIGURE_DEPENDS *.c)
tenon_add_backend(interp ${sources})
tenon_add_test(interp tests/test_interp.c LINK PkgConfig::OpenBLAS)
tenon_add_test(interp-fft tests/test_fft.c LINK PkgConfig::FFTW)
