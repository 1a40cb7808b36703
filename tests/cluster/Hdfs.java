import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** Runs an HDFS in the folder named first, on port 8020 of the address named second. */
class Hdfs {
    public static void main(String[] arguments) throws Exception {
        var settings = new Configuration();
        settings.set("dfs.namenode.rpc-bind-host", "0.0.0.0");
        settings.set("dfs.datanode.address", arguments[1] + ":9866");
        settings.set("dfs.datanode.hostname", arguments[1]);
        settings.set("dfs.namenode.datanode.registration.ip-hostname-check", "false");
        // The name node hands clients the address that the data node called it from.
        settings.set("dfs.namenode.servicerpc-address", arguments[1] + ":8021");
        var builder = new MiniDFSCluster.Builder(settings, new File(arguments[0])).nameNodePort(8020);
        builder.checkDataNodeAddrConfig(true).checkDataNodeHostConfig(true).build().waitActive();
        System.out.println("HDFS is ready");
        Thread.currentThread().join();
    }
}
