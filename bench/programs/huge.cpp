// Runs each of the copies of large.cpp that it is linked with.
extern "C" int part0(), part1(), part2(), part3(), part4(), part5();

int main()
{
    return part0() | part1() | part2() | part3() | part4() | part5();
}
