public class RigTest {
  @org.junit.Test
  public void runs() {}
}
