// A library that only has to exist.
const int absent_driver = 1;
