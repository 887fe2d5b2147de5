import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.Random;

/** Prints as many free loopback ports as its argument asks for. */
class FreePorts {
    public static void main(String[] args) {
        // Stay below the ephemeral port range. Otherwise an outgoing connection could take
        // the port of a broker while that broker is stopped.
        int port = 20000 + new Random().nextInt(10000);
        for (int wanted = Integer.parseInt(args[0]); wanted > 0; port++) {
            try (var socket = new ServerSocket(port, 1, InetAddress.getByName("127.0.0.1"))) {
                System.out.print(socket.getLocalPort() + " ");
                wanted--;
            } catch (IOException taken) {
                continue;
            }
        }
        System.out.println();
    }
}
